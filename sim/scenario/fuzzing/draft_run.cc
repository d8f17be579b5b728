// Graphs with values: run.
#include <algorithm>
#include <bit>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/scenario/fuzzing/draft.h"

namespace podsim {
namespace {

// A value that was rounded is fetched but never used again. Otherwise two correct backends would
// drift apart by more than any tolerance that could still catch a fault.
class ValueGraph {
 public:
  explicit ValueGraph(Draft& draft) : draft_(draft) {}

  void Extend() {
    using Family = void (ValueGraph::*)(const Value&);
    if (values_.empty() || draft_.Chance(12)) {
      const DType dtype = AnyDType();
      values_.push_back(Source(dtype, AnyShape()));
      return;
    }
    const Value x = draft_.Sometimes("chains", 60) ? values_.back() : draft_.Pick(values_);
    const Family family = draft_.Pick<Family>(
        {&ValueGraph::Unary, &ValueGraph::Binary, &ValueGraph::Reduce, &ValueGraph::Multiply,
         &ValueGraph::Rearrange, &ValueGraph::Cut, &ValueGraph::Combine, &ValueGraph::Store});
    (this->*family)(x);
  }

  void Finish() {
    if (fetch_.empty()) fetch_.push_back(values_.back().name);
    draft_.AddStep("run",
                   {{"feeds", feeds_.empty() ? "" : ObjectOf(feeds_)}, {"fetch", JsonOf(fetch_)}});
  }

 private:
  struct Value {
    std::string name;
    DType dtype = DType::kF32;
    Shape shape;
    // How many bits it takes to hold every element exactly.
    int bits = 3;

    int rank() const { return static_cast<int>(shape.size()); }
    bool is_float() const { return dtype != DType::kS32 && dtype != DType::kS64; }
  };
  // The bits of a value that was rounded: more than any dtype has.
  static constexpr int kRounded = 99;

  DType AnyDType() {
    using enum DType;
    return draft_.Has("narrow floats") ? draft_.PickDType({kF32, kS32, kF16, kBf16})
                                       : draft_.PickDType({kF32, kS32, kF64, kS64});
  }

  Shape AnyShape() {
    Shape shape(draft_.Below(4), 1);
    for (int64_t& size : shape) {
      const int wanted = draft_.Sometimes("empty tensors", 3) ? 0 : draft_.Sized(1, 4);
      if (Product(shape) * wanted <= draft_.max_elements()) size = wanted;
    }
    return shape;
  }

  std::string Add(std::string_view op, const std::vector<std::string>& inputs, const Members& attrs,
                  bool may_ask = true) {
    std::string name = Cat("n", count_);
    ++count_;
    const bool asks = may_ask && draft_.Sometimes("requests", 50) && draft_.count() > 0;
    draft_.AddNode({{"name", JsonOf(name)},
                    {"op", JsonOf(op)},
                    {"inputs", inputs.empty() ? "" : JsonOf(inputs)},
                    {"device", asks ? JsonOf(draft_.topology().ShortName(
                                          draft_.Pick(draft_.topology().numbered())))
                                    : ""},
                    {"attrs", attrs.empty() ? "" : ObjectOf(attrs)}});
    return name;
  }

  Value Source(DType dtype, Shape shape) {
    if (!shape.empty() && draft_.MakesMistake(4)) ++shape.back();
    const std::string tensor = draft_.TensorOf(dtype, shape);
    if (draft_.Allows("Const") && !draft_.Sometimes("feeds", 40))
      return {Add("Const", {}, {{"value", tensor}}), dtype, shape};
    const std::string name =
        Add("Placeholder", {}, {{"dtype", JsonOf(NameOf(dtype))}, {"shape", JsonOf(shape)}});
    if (!draft_.MakesMistake(5)) feeds_.emplace_back(name, tensor);
    return {name, dtype, shape};
  }

  std::string Integers(const Shape& values, const Shape& shape) {
    return Add("Const", {},
               {{"value", ObjectOf({{"dtype", JsonOf("s32")},
                                    {"shape", JsonOf(shape)},
                                    {"values", JsonOf(values)}})}},
               false);
  }
  std::string Integers(const Shape& values) { return Integers(values, {std::ssize(values)}); }
  // In TensorFlow's spelling, from either end.
  int64_t Written(int axis, int rank) {
    return draft_.MakesMistake(5) ? rank : axis - (draft_.Chance(30) ? rank : 0);
  }

  // Empty if the scope allows none.
  std::string PickOp(std::vector<std::string> ops) {
    std::erase_if(ops, [&](const std::string& op) { return !draft_.Allows(op); });
    return ops.empty() ? "" : draft_.Pick(ops);
  }

  void Keep(Value value) {
    fetch_.push_back(value.name);
    // Those of f32 leave some bits to spare for the next op.
    constexpr int kMostBits = 20;
    constexpr int kMostRank = 4;
    const bool is_exact = value.bits <= std::min(kMostBits, SignificandBits(value.dtype));
    const bool is_small =
        Product(value.shape) <= draft_.max_elements() && value.rank() <= kMostRank;
    if (is_exact && is_small) values_.push_back(std::move(value));
  }

  // Wider dtypes are held to the bits of f32.
  static int SignificandBits(DType dtype) {
    if (dtype == DType::kBf16) return 8;
    return dtype == DType::kF16 ? 11 : 24;
  }

  void Unary(const Value& x) {
    std::vector<std::string> ops = {"Identity", "Neg", "Square", "Relu", "Cast", "Shape"};
    if (x.is_float() && x.bits <= 4)
      ops.insert(ops.end(), {"Exp", "Tanh", "Sigmoid", "Sqrt", "Rsqrt", "Log", "Softmax"});
    const std::string op = PickOp(ops);
    if (op.empty() || (op == "Softmax" && x.rank() == 0)) return;
    if (op == "Cast") {
      const DType to = AnyDType();
      Keep({Add(op, {x.name}, {{"DstT", JsonOf(NameOf(to))}}), to, x.shape, x.bits});
    } else if (op == "Shape") {
      Keep({Add(op, {x.name}, {}), DType::kS32, {x.rank()}, 8});
    } else {
      const bool is_exact = op == "Identity" || op == "Neg" || op == "Relu";
      Keep({Add(op, {x.name}, {}), x.dtype, x.shape,
            op == "Square" ? 2 * x.bits : (is_exact ? x.bits : kRounded)});
    }
  }

  void Binary(const Value& x) {
    const std::string op = PickOp({"AddV2", "Sub", "Mul", "Maximum", "AddN", "BiasAdd", "RealDiv"});
    if (op.empty() || (op == "RealDiv" && !x.is_float()) || (op == "BiasAdd" && x.rank() < 2))
      return;
    Shape shape = op == "BiasAdd" ? Shape{x.shape.back()} : x.shape;
    if (op != "AddN" && op != "BiasAdd" && draft_.Has("broadcasts")) {
      for (int64_t& size : shape) size = draft_.Chance(30) ? 1 : size;
      shape.erase(shape.begin(), shape.begin() + draft_.Below(x.rank() + 1));
    }
    const Value y = shape == x.shape && draft_.Chance(30)
                        ? x
                        : Source(draft_.MakesMistake(4) ? AnyDType() : x.dtype, shape);
    Keep({Add(op, {x.name, y.name}, {}), x.dtype, x.shape,
          op == "RealDiv" ? kRounded : x.bits + y.bits});
  }

  void Reduce(const Value& x) {
    const std::string op = PickOp({"Sum", "Max", "Mean"});
    if (op.empty() || (op != "Max" && !SumsExactly(x, x.bits, Product(x.shape)))) return;
    const bool keeps = draft_.Chance(40);
    Shape axes;
    Shape shape;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const bool goes = !draft_.Chance(50);
      if (goes) axes.push_back(Written(axis, x.rank()));
      if (!goes || keeps) shape.push_back(goes ? 1 : x.shape[axis]);
    }
    const bool is_rounded = op == "Mean" || Product(x.shape) == 0;
    Keep({Add(op, {x.name, Integers(axes)}, {{"keep_dims", keeps ? "true" : ""}}), x.dtype, shape,
          is_rounded ? kRounded : x.bits + 6});
  }

  // A narrow sum that rounds depends on its order, and on the width that it is added up in.
  static bool SumsExactly(const Value& x, int bits, int64_t addends) {
    const int needed = bits + static_cast<int>(std::bit_width(static_cast<uint64_t>(addends)));
    return needed <= SignificandBits(x.dtype);
  }

  void Multiply(const Value& x) {
    const std::string op = x.rank() == 2 ? "MatMul" : "BatchMatMulV2";
    if (x.rank() < 2 || !draft_.Allows(op) || !SumsExactly(x, x.bits + 3, x.shape.back())) return;
    const int64_t columns = draft_.Between(1, 3);
    const bool flips = draft_.Chance(30);
    const Value y =
        Source(x.dtype, flips ? Shape{columns, x.shape.back()} : Shape{x.shape.back(), columns});
    Shape shape = x.shape;
    shape.back() = columns;
    Keep({Add(op, {x.name, y.name},
              {{op == "MatMul" ? "transpose_b" : "adj_y", flips ? "true" : ""}}),
          x.dtype, shape, x.bits + 7});
  }

  void Rearrange(const Value& x) {
    const std::string op = PickOp({"Reshape", "Transpose", "Pad", "Tile"});
    if (op.empty()) return;
    Shape shape = x.shape;
    Shape operand;
    if (op == "Reshape") {
      const int rank = draft_.Between(1, 3);
      shape = Product(x.shape) == 0 ? Shape{0} : draft_.Factors(Product(x.shape), rank);
      operand = shape;
      if (draft_.Chance(30)) operand[0] = draft_.MakesMistake() ? 7 : -1;
    }
    const std::vector<int> order = draft_.Shuffled(CountUp(x.rank()));
    for (int axis = 0; axis < x.rank() && op != "Reshape"; ++axis) {
      if (op == "Transpose") {
        operand.push_back(order[axis]);
        shape[axis] = x.shape[order[axis]];
      } else if (op == "Tile") {
        const int copies = 1 + draft_.Below(3);
        operand.push_back(copies);
        shape[axis] *= copies;
      } else {
        const int before = draft_.Below(3);
        const int after = draft_.Below(2);
        operand.insert(operand.end(), {before, after});
        shape[axis] += before + after;
      }
    }
    if (!operand.empty() && draft_.MakesMistake(8)) operand.back() = -2;
    Keep({Add(op, {x.name, op == "Pad" ? Integers(operand, {x.rank(), 2}) : Integers(operand)}, {}),
          x.dtype, shape, x.bits});
  }

  void Cut(const Value& x) {
    const std::string op = PickOp({"Slice", "Split", "GatherV2"});
    if (op.empty() || x.rank() == 0 || Product(x.shape) == 0) return;
    const int axis = draft_.Below(x.rank());
    const int64_t size = x.shape[axis];
    Shape shape = x.shape;
    if (op == "Slice") {
      Shape begin(x.rank());
      begin[axis] = draft_.Below(size);
      shape[axis] = 1 + draft_.Below(size - begin[axis]);
      Shape sizes = shape;
      if (draft_.MakesMistake()) sizes[axis] = size + 1;
      if (x.rank() > 1 && draft_.Chance(30)) sizes[(axis + 1) % x.rank()] = -1;
      Keep({Add(op, {x.name, Integers(begin), Integers(sizes)}, {}), x.dtype, shape, x.bits});
    } else if (op == "Split") {
      const int64_t parts = draft_.Factors(size, 2)[0];
      shape[axis] /= parts;
      const std::string name =
          Add(op, {Integers({Written(axis, x.rank())}, {}), x.name}, {{"num_split", Cat(parts)}});
      Keep({Cat(name, ":", draft_.Below(parts)), x.dtype, shape, x.bits});
    } else {
      shape[axis] = draft_.Between(1, 3);
      Shape indices(shape[axis]);
      for (int64_t& index : indices) index = draft_.MakesMistake(8) ? size : draft_.Below(size);
      Keep({Add(op, {x.name, Integers(indices), Integers({Written(axis, x.rank())}, {})}, {}),
            x.dtype, shape, x.bits});
    }
  }

  void Combine(const Value& x) {
    const std::string op = PickOp({"ConcatV2", "Pack"});
    if (op.empty() || (op == "ConcatV2" && x.rank() == 0)) return;
    const Value y = Source(x.dtype, x.shape);
    const int rank = x.rank() + (op == "Pack" ? 1 : 0);
    const int axis = draft_.Below(rank);
    const int64_t written = Written(axis, rank);
    Shape shape = x.shape;
    if (op == "Pack") shape.insert(shape.begin() + axis, 1);
    shape[axis] *= 2;
    Keep({op == "Pack" ? Add(op, {x.name, y.name}, {{"axis", Cat(written)}})
                       : Add(op, {x.name, y.name, Integers({written}, {})}, {}),
          x.dtype, shape, x.bits + 3});
  }

  void Store(const Value& x) {
    if (!draft_.Has("variables") || !draft_.Allows("VarHandleOp")) return;
    const Members::value_type dtype = {"dtype", JsonOf(NameOf(x.dtype))};
    const std::string variable = Add("VarHandleOp", {}, {dtype, {"shape", JsonOf(x.shape)}});
    std::vector<std::string> read = {variable};
    if (!draft_.MakesMistake(20)) {
      read.push_back("^" + Add("AssignVariableOp", {variable, x.name}, {}, false));
      if (draft_.Chance(50))
        read[1] = "^" + Add("AssignAddVariableOp", {variable, x.name, read[1]}, {}, false);
    }
    Keep({Add("ReadVariableOp", read, {dtype}, false), x.dtype, x.shape, x.bits + 1});
  }

  Draft& draft_;
  int count_ = 0;
  std::vector<Value> values_;
  std::vector<std::string> fetch_;
  Members feeds_;
};

}  // namespace

void DraftGraphRun(Draft& draft) {
  draft.Use(JsonOf(Cat("cpu-", draft.Sized(1, draft.MostDevices(4)))));
  ValueGraph graph(draft);
  for (int left = draft.Sized(2, std::max(2, draft.MostNodes(40) / 3)); left > 0; --left)
    graph.Extend();
  graph.Finish();
}

}  // namespace podsim
