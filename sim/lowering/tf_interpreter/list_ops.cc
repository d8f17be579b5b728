#include "podsim/sim/lowering/tf_interpreter/list_ops.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/lowering/tf_interpreter/tensor_list.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/model/dtype.h"

namespace podsim {
namespace {

using PartialShape = std::optional<Shape>;

constexpr TfKernel kUnstackKernel = {"Unstack", TfKernel::Kind::kPlain,
                                     [](const TfOp& op) { return Unstack(op.in(0), /*axis=*/0); }};

PartialShape MergeShapes(const PartialShape& a, const PartialShape& b) {
  if (!a || !b) return a ? a : b;
  const auto agree = [](int64_t x, int64_t y) { return x == y || x < 0 || y < 0; };
  Need(std::ranges::equal(*a, *b, agree), "the element shapes ", Bracketed(*a), " and ",
       Bracketed(*b), " do not agree");
  Shape merged = *a;
  for (size_t i = 0; i < merged.size(); ++i) merged[i] = std::max(merged[i], (*b)[i]);
  return merged;
}

GraphValue ValueOfList(TensorList list) {
  return {.list = std::make_shared<const TensorList>(std::move(list))};
}

// One run of one op. It fails as a kernel does. Each public method gives the op's outputs.
class ListOp {
 public:
  ListOp(const NodeRun& run, NodeRunner& runner) : run_(run), runner_(runner) {}

  const Numbers& kernels() const { return kernels_; }

  GraphValues Empty() { return {ValueOfList({ElementType(), ShapeIn(0), 0, Scalar(1)})}; }

  GraphValues Reserve() {
    Need(Scalar(1) >= 0, "its number of elements is negative");
    return {ValueOfList({ElementType(), ShapeIn(0), Scalar(1)})};
  }

  GraphValues FromTensor() {
    const GraphValues rows = RowsOfInput(0);
    TensorList list{run_.inputs[0].Type().dtype(), ShapeIn(1), std::ssize(rows)};
    MergeShapes(list.element_shape, RowShapeOfInput(0));
    for (int64_t i = 0; i < list.size; ++i) Store(list, i, rows[i]);
    return {ValueOfList(list)};
  }

  GraphValues Scatter() {
    const TensorList list{run_.signature().inputs[0].dtype, ShapeIn(2),
                          std::max<int64_t>(Scalar(3), 0)};
    Need(Scalar(3) >= -1, "its number of elements is below -1");
    for (const int64_t index : Integers(1))
      Need(Scalar(3) < 0 || index < list.size, "the index ", index, " is past the list's end");
    return Scattered(list, /*tensor=*/0, /*indices=*/1);
  }

  GraphValues ScatterIntoList() { return Scattered(List(), /*tensor=*/1, /*indices=*/2); }

  GraphValues Length() { return {Constant(IntegerTensor(DType::kS32, {}, {List().size}))}; }

  GraphValues ElementShape() {
    const PartialShape shape = List().element_shape;
    const DType dtype = run_.signature().outputs.at(0).dtype;
    return {Constant(shape ? IntegerTensor(dtype, {std::ssize(*shape)}, *shape)
                           : IntegerTensor(dtype, {}, {-1}))};
  }

  GraphValues Resize() {
    TensorList list = List();
    const int64_t size = Scalar(1);
    Need(size >= 0, "its size is negative");
    NeedFewElements(list.size - size);
    for (int64_t i = size; i < list.size; ++i) list.elements = list.elements.With(i, nullptr);
    list.size = size;
    return {ValueOfList(list)};
  }

  GraphValues GetItem() { return {Element(List(), Scalar(1), /*shape_input=*/2)}; }

  GraphValues SetItem() {
    TensorList list = List();
    const int64_t index = Scalar(1);
    if (run_.attrs().Flag("resize_if_index_out_of_bounds").value_or(false))
      list.size = std::max(list.size, index + 1);
    Store(list, index, run_.inputs.at(2));
    return {ValueOfList(list)};
  }

  GraphValues PushBack() {
    TensorList list = List();
    Need(list.most_elements == -1 || list.size < list.most_elements, "the list is full, with ",
         Counted(list.size, "element"));
    ++list.size;
    Store(list, list.size - 1, run_.inputs.at(1));
    return {ValueOfList(list)};
  }

  GraphValues PopBack() {
    TensorList list = List();
    Need(list.size > 0, "the list is empty");
    GraphValue last = Element(list, list.size - 1, /*shape_input=*/1);
    --list.size;
    list.elements = list.elements.With(list.size, nullptr);
    return {ValueOfList(list), std::move(last)};
  }

  GraphValues Stack() {
    const TensorList list = List();
    const int64_t stated = run_.attrs().Integer("num_elements").value_or(-1);
    Need(stated == -1 || stated == list.size, "it stacks ", Counted(stated, "element"),
         ", and the list has ", list.size);
    NeedFewElements(list.size);
    return Stacked(list, Others({}, list.size), /*shape_input=*/1);
  }

  GraphValues Gather() { return Stacked(List(), Integers(1), /*shape_input=*/2); }

  GraphValues Sum() { return {Merged(run_.inputs, *FindTfKernel("AddN"), /*operands=*/2)}; }

  // Merging a list with itself visits each element that is set.
  GraphValues Zeros() {
    return {Merged({run_.inputs[0], run_.inputs[0]}, *FindTfKernel("ZerosLike"), /*operands=*/1)};
  }

  GraphValues OptionalOf() {
    TensorList list{.size = std::ssize(run_.inputs)};
    for (int64_t i = 0; i < list.size; ++i) Store(list, i, run_.inputs[i]);
    return {ValueOfList(list)};
  }

  GraphValues OptionalHasValue() {
    return {Constant(IntegerTensor(DType::kPred, {}, {List().size > 0 ? 1 : 0}))};
  }

  GraphValues OptionalGetValue() {
    const TensorList list = List();
    const std::vector<TensorType>& types = run_.signature().outputs;
    GraphValues values;
    for (int64_t i = 0; i < std::ssize(types); ++i) {
      const GraphValue* value = list.elements.Find(i);
      Need(value != nullptr && list.size == std::ssize(types), "the optional does not have ",
           Counted(std::ssize(types), "value"));
      Need(value->pieces.empty() || value->Type().dtype() == types[i].dtype,
           "the optional's value ", i, " is not of ", NameOf(types[i].dtype));
      values.push_back(*value);
    }
    return values;
  }

 private:
  static void NeedFewElements(int64_t count) {
    if (count <= limits::kGraphRunOps) return;
    FailKernel(Refuse(Reason::kLimitExceeded, "it takes ", count,
                      " elements of a list, past the limit of ", limits::kGraphRunOps));
  }

  static const TensorList& ListIn(const GraphValue& value) {
    if (value.list == nullptr) TfOp::Unsupported("podsim does not know what its variant holds");
    return *value.list;
  }

  DType ElementType() const { return run_.attrs().Type("element_dtype").value_or(DType::kUnknown); }

  TensorList List() const {
    const TensorList& list = ListIn(run_.inputs.at(0));
    Need(ElementType() == DType::kUnknown || ElementType() == list.dtype, "its element_dtype is ",
         NameOf(ElementType()), ", and the list's is ", NameOf(list.dtype));
    return list;
  }

  const Tensor& Values(size_t input) const {
    const auto& pieces = run_.inputs.at(input).pieces;
    if (pieces.empty() || pieces[0].tile || !pieces[0].data.has_values())
      TfOp::Unsupported(Cat("its result depends on the values of input ", input));
    return pieces[0].data;
  }

  Shape Integers(size_t input) const { return IntegersOf(Values(input)); }

  int64_t Scalar(size_t input) const {
    NeedShape(Values(input), {});
    return Integers(input)[0];
  }

  // The scalar -1 stands for an unknown rank.
  PartialShape ShapeIn(size_t input) const {
    Shape sizes = Integers(input);
    const size_t rank = Values(input).shape().size();
    if (rank == 0 && sizes[0] == -1) return std::nullopt;
    Need(rank == 1 && std::ranges::all_of(sizes, [](int64_t size) { return size >= -1; }),
         "its element shape must be -1, or a vector of sizes");
    return sizes;
  }

  GraphValue Constant(const Tensor& data) { return runner_.Source(run_, data).outputs[0]; }

  GraphValues Launch(const TfKernel& kernel, GraphValues inputs) {
    NodeRun part = run_;
    part.kernel = &kernel;
    part.inputs = std::move(inputs);
    absl::StatusOr<NodeResult> result = runner_.RunKernel(part);
    if (!result.ok()) FailKernel(result.status());
    kernels_.insert(kernels_.end(), result->ends.begin(), result->ends.end());
    return std::move(result->outputs);
  }

  Shape RowShapeOfInput(size_t input) const {
    if (run_.inputs.at(input).pieces.empty()) TfOp::Unsupported("its tensor's shape is not known");
    const Shape shape = run_.inputs[input].Type().shape();
    Need(!shape.empty(), "its tensor needs an axis");
    NeedFewElements(shape[0]);
    return {shape.begin() + 1, shape.end()};
  }

  GraphValues RowsOfInput(size_t input) {
    RowShapeOfInput(input);
    return Launch(kUnstackKernel, {run_.inputs[input]});
  }

  static void NeedIndex(const TensorList& list, int64_t index) {
    Need(index >= 0 && index < list.size, "there is no element ", index, " in a list of ",
         list.size);
  }

  // Whoever takes the list follows this op, and so whatever the value had to follow.
  static void Store(TensorList& list, int64_t index, GraphValue value) {
    NeedIndex(list, index);
    if (!value.pieces.empty()) {
      const Tensor type = value.Type();
      Need(list.dtype == DType::kUnknown || list.dtype == type.dtype(), "a list of ",
           NameOf(list.dtype), " cannot hold ", type.TypeString());
      MergeShapes(list.element_shape, type.shape());
    }
    value.after.clear();
    list.elements = list.elements.With(index, &value);
  }

  GraphValues Scattered(TensorList list, size_t tensor, size_t indices) {
    const GraphValues rows = RowsOfInput(tensor);
    NeedShape(Values(indices), {std::ssize(rows)});
    const Shape places = Integers(indices);
    for (size_t i = 0; i < rows.size(); ++i) {
      list.size = std::max(list.size, places[i] + 1);
      Store(list, places[i], rows[i]);
    }
    return {ValueOfList(list)};
  }

  // Where the list and the op leave a size open, the elements that are set tell it.
  Shape FullElementShape(const TensorList& list, size_t shape_input) const {
    PartialShape shape = MergeShapes(list.element_shape, ShapeIn(shape_input));
    const auto is_full = [&] { return shape && std::ranges::count(*shape, -1) == 0; };
    if (const GraphValue* other = list.elements.FindAny(); other != nullptr && !is_full()) {
      if (other->pieces.empty()) TfOp::Unsupported("its elements' shape is not known");
      shape = MergeShapes(shape, other->Type().shape());
    }
    Need(is_full(), "it reads an element that is not set, and nothing tells its shape");
    return *shape;
  }

  GraphValue ZerosOf(DType dtype, const Shape& shape) {
    // TensorFlow's zero of a variant is an empty one, which adds to any list.
    if (dtype == DType::kVariant) return ValueOfList({});
    const Tensors none;
    const TfOp op{.inputs = none, .attrs = run_.attrs(), .most_elements = runner_.most_elements()};
    return Constant(op.Filled(dtype, shape, 0));
  }

  GraphValue Element(const TensorList& list, int64_t index, size_t shape_input) {
    NeedIndex(list, index);
    const GraphValue* element = list.elements.Find(index);
    return element != nullptr ? *element : ZerosOf(list.dtype, FullElementShape(list, shape_input));
  }

  GraphValues Stacked(const TensorList& list, const Shape& indices, size_t shape_input) {
    if (indices.empty())
      return {ZerosOf(list.dtype, Joined({0}, FullElementShape(list, shape_input)))};
    GraphValues elements;
    for (const int64_t index : indices) elements.push_back(Element(list, index, shape_input));
    if (!elements[0].pieces.empty()) MergeShapes(ShapeIn(shape_input), elements[0].Type().shape());
    return Launch(*FindTfKernel("Pack"), std::move(elements));
  }

  // Runs the kernel on the first `operands` of each pair of elements. Lists may hold lists.
  GraphValue Merged(const GraphValues& lists, const TfKernel& kernel, size_t operands) {
    const auto merge = [&](const GraphValue& a, const GraphValue& b) {
      GraphValues pair = {a, b};
      if (a.list != nullptr) return Merged(pair, kernel, operands);
      pair.resize(operands);
      return Launch(kernel, std::move(pair))[0];
    };
    TensorList total = ListIn(lists[0]);
    for (size_t i = 1; i < lists.size(); ++i) {
      const TensorList& next = ListIn(lists[i]);
      if (total.size == 0 && total.dtype == DType::kUnknown) {
        total = next;
      } else if (next.size > 0 || next.dtype != DType::kUnknown) {
        Need(next.size == total.size && next.dtype == total.dtype,
             "its lists differ in their lengths or their dtypes");
        total.element_shape = MergeShapes(total.element_shape, next.element_shape);
        total.elements = total.elements.MergedWith(next.elements, merge);
      }
    }
    return ValueOfList(total);
  }

  const NodeRun& run_;
  NodeRunner& runner_;
  Numbers kernels_;
};

struct NamedListOp {
  std::string_view name;
  GraphValues (ListOp::*run)();
};

constexpr auto kListOps = std::to_array<NamedListOp>({
    {"AddN", &ListOp::Sum},
    {"ZerosLike", &ListOp::Zeros},
    {"EmptyTensorList", &ListOp::Empty},
    {"TensorListReserve", &ListOp::Reserve},
    {"TensorListFromTensor", &ListOp::FromTensor},
    {"TensorListScatterV2", &ListOp::Scatter},
    {"TensorListScatterIntoExistingList", &ListOp::ScatterIntoList},
    {"TensorListLength", &ListOp::Length},
    {"TensorListElementShape", &ListOp::ElementShape},
    {"TensorListResize", &ListOp::Resize},
    {"TensorListGetItem", &ListOp::GetItem},
    {"TensorListSetItem", &ListOp::SetItem},
    {"TensorListPushBack", &ListOp::PushBack},
    {"TensorListPopBack", &ListOp::PopBack},
    {"TensorListStack", &ListOp::Stack},
    {"TensorListGather", &ListOp::Gather},
    {"OptionalNone", &ListOp::OptionalOf},
    {"OptionalFromValue", &ListOp::OptionalOf},
    {"OptionalHasValue", &ListOp::OptionalHasValue},
    {"OptionalGetValue", &ListOp::OptionalGetValue},
});

}  // namespace

std::vector<std::string_view> ListOpNames() {
  std::vector<std::string_view> names;
  for (const NamedListOp& op : kListOps) names.push_back(op.name);
  return names;
}

bool IsListOp(const NodeRun& run) {
  const auto is_list = [](const GraphValue& input) { return input.list != nullptr; };
  if (std::ranges::any_of(run.inputs, is_list)) return true;
  return run.kernel == nullptr && std::ranges::count(kListOps, run.op(), &NamedListOp::name) > 0;
}

absl::StatusOr<ListOpResult> RunListOp(const NodeRun& run, NodeRunner& runner) {
  const auto* named = std::ranges::find(kListOps, run.op(), &NamedListOp::name);
  if (named == kListOps.end())
    return Refuse(Reason::kUnsupported, "podsim has no kernel for it on a list");
  ListOp op(run, runner);
  PODSIM_ASSIGN_OR_RETURN(GraphValues outputs, CallKernel([&] { return (op.*named->run)(); }));
  return ListOpResult{std::move(outputs), op.kernels()};
}

}  // namespace podsim
