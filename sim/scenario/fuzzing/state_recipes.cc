// Recipes for variables, optimizers, random numbers and tensor lists.
#include <algorithm>
#include <array>
#include <vector>

#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/scenario/fuzzing/kernel_case.h"

namespace podsim {
namespace {
namespace state_recipes {

using enum Values;

void Assignment(KernelCase& c) {
  const Shape shape = c.AnyShape();
  c.Variable(shape, c.draft().Perhaps(kSpecial));
  if (!c.Is("VariableShape")) c.Data(shape, c.draft().Perhaps(kSpecial));
}

// Each letter is an input: a variable, a variable of means, which are small, a number below 1, the
// gradient, and its indices.
std::string_view InputsOfOptimizer(const KernelCase& c) {
  if (c.Has("GradientDescent")) return "vng";
  if (c.Has("Momentum")) return "vvngin";
  if (c.Has("Amsgrad")) return "vvvvnnnnnng";
  if (c.Has("AdaMax")) return "vvvnnnnng";
  if (c.Has("Adam")) return "vvvnnnnnng";
  if (c.Has("AdagradV2")) return "vvnngi";
  if (c.Has("Adagrad")) return "vvngi";
  if (c.Has("Adadelta")) return "vvvnnngi";
  return c.Has("Centered") ? "vmvvnnnng" : "vvvnnnngi";
}

void Optimizer(KernelCase& c) {
  const bool is_sparse = c.Has("Sparse");
  c.DTypeOf("T", {DType::kF32, DType::kF64, DType::kF16, DType::kBf16});
  const Shape shape = is_sparse ? c.Sizes(c.draft().Between(1, 2)) : c.AnyShape();
  Shape gradient = shape;
  if (is_sparse) gradient[0] = c.draft().Between(1, static_cast<int>(shape[0]));
  for (const char input : InputsOfOptimizer(c)) {
    if (input == 'v') c.Variable(shape, kPositive);
    if (input == 'm')
      c.VariableOf(shape, TensorJson(c.DTypeOf("T"), shape, std::vector(Product(shape), 0.125)));
    if (input == 'n') c.Scalar(c.draft().Between(2, 6) / 8.0);
    if (input == 'g') c.Data(gradient);
    if (input != 'i' || !is_sparse) continue;
    const std::vector<int> rows = c.draft().Shuffled(CountUp(shape[0]));
    c.Integers({rows.begin(), rows.begin() + gradient[0]});
  }
  if (c.Has("Momentum") || c.Is("ApplyAdam") || c.Is("ResourceApplyAdam")) c.Flag("use_nesterov");
  if (c.Has("Adagrad")) c.Flag("update_slots");
  c.AllowRounding();
}

void Random(KernelCase& c) {
  const bool is_gamma = c.Has("Gamma");
  const Shape alphas = is_gamma ? c.Sizes(1) : Shape();
  if (!c.Has("KeyCounter")) c.Integers((is_gamma ? c.Sizes(1) : c.AnyShape()) + alphas);
  const bool has_key = is_gamma ? c.Has("V3") : c.Has("V2");
  if (has_key) {
    c.Data({1}, kCorners);
    c.Data({2}, kCorners);
    c.Integer(c.draft().Pick({1, 3}));
  } else if (c.Has("Stateless")) {
    if (!c.draft().MakesMistake(50)) c.NextDType({DType::kS32, DType::kS64});
    c.Data({2}, kCorners);
  } else {
    c.FetchOnlyShapes();
  }
  if (is_gamma) {
    c.NextDType({DType::kF32, DType::kF64});
    c.Data(alphas, kPositive);
  }
  if (c.Has("UniformInt")) {
    const int least = c.draft().Between(-9, 9);
    c.Integer(least);
    c.Integer(least + c.draft().Between(c.draft().MakesMistake() ? 0 : 1, 1000));
  }
}

// The recipe of an op that takes or gives a list of tensors of one shape.
class ListCase {
 public:
  explicit ListCase(KernelCase& c)
      : c_(c),
        dtype_(c.DTypeOf("element_dtype", {DType::kF32, DType::kS32, DType::kF64, DType::kBf16})),
        element_(c.Sizes(c.draft().Below(3))),
        length_(c.draft().Between(1, 3)) {}

  void Write() {
    if (c_.Has("Empty") || c_.Has("Reserve") || c_.Has("FromTensor") || c_.Has("ScatterV2")) {
      MakeList();
    } else {
      c_.Input(
          c_.Node("TensorListFromTensor", {Constant(Shape{length_} + element_), ElementShape()}));
      UseList();
    }
  }

 private:
  std::string Constant(const Shape& shape) {
    return c_.Constant(c_.draft().TensorOf(dtype_, shape));
  }
  std::string ElementShape() {
    return c_.Constant(
        TensorJson(DType::kS32, {std::ssize(element_)}, {element_.begin(), element_.end()}));
  }
  Shape Places(int64_t count) {
    const std::vector<int> order = c_.draft().Shuffled(CountUp(length_));
    return {order.begin(), order.begin() + count};
  }
  // A list has no values of its own, so its elements are fetched.
  void FetchElements() {
    const std::vector<std::string> inputs = {c_.name(), ElementShape()};
    c_.Fetch(c_.Node("TensorListStack", inputs, {{"element_dtype", JsonOf(NameOf(dtype_))}}));
  }

  void MakeList() {
    if (c_.Has("FromTensor") || c_.Has("Scatter")) c_.Data(Shape{length_} + element_);
    if (c_.Has("Scatter")) c_.Integers(Places(length_));
    c_.Integers(element_);
    if (!c_.Has("FromTensor")) c_.Integer(length_ + c_.draft().Below(2));
    FetchElements();
  }

  void UseList() {
    if (c_.Has("Item")) c_.Indices({}, length_);
    if (c_.Has("SetItem") || c_.Has("PushBack")) c_.Data(element_);
    if (c_.Has("Resize")) c_.Integer(c_.draft().Below(5));
    if (c_.Has("Gather")) c_.Indices(c_.Sizes(1), length_);
    if (c_.Has("Scatter")) {
      const int64_t count = c_.draft().Between(1, static_cast<int>(length_));
      c_.Data(Shape{count} + element_);
      c_.Integers(Places(count));
    }
    const bool gives_tensor = c_.Has("GetItem") || c_.Has("Stack") || c_.Has("Gather");
    if (gives_tensor || c_.Has("PopBack")) c_.Integers(element_);
    if (c_.Has("PopBack")) c_.Fetch(Cat(c_.name(), ":1"));
    if (!gives_tensor && !c_.Has("Length") && !c_.Has("ElementShape")) FetchElements();
  }

  KernelCase& c_;
  DType dtype_;
  Shape element_;
  int64_t length_;
};

void List(KernelCase& c) { ListCase(c).Write(); }

void Optional(KernelCase& c) {
  const Shape shape = c.Sizes(c.draft().Below(3));
  const Members types = {{"output_types", R"(["f32"])"},
                         {"output_shapes", Cat("[", JsonOf(shape), "]")}};
  const std::vector<std::string> itself = {c.name()};
  if (c.Is("OptionalFromValue")) {
    c.Data(shape);
    c.Fetch(c.Node("OptionalGetValue", itself, types));
  } else if (c.Is("OptionalNone")) {
    c.Fetch(c.Node("OptionalHasValue", itself));
  } else if (c.draft().Chance(20)) {
    c.Input(c.Node("OptionalNone", {}));
    c.KeepAlone();
  } else {
    c.Input(c.Node("OptionalFromValue", {c.Constant(c.draft().TensorOf(DType::kF32, shape))}));
  }
  if (!c.Is("OptionalGetValue")) return;
  c.Attr("output_types", std::vector{"f32"});
  c.Attr("output_shapes", std::vector<Shape>{shape});
}

constexpr auto kRecipes = std::to_array<KernelRecipe>({
    {"AssignAdd AssignSub AssignAddVariableOp AssignSubVariableOp VariableShape", Assignment},
    {"ApplyGradientDescent ApplyMomentum ApplyAdam ApplyAdagrad ApplyAdadelta ApplyRMSProp "
     "ResourceApplyGradientDescent ResourceApplyMomentum ResourceApplyKerasMomentum "
     "ResourceApplyAdam ResourceApplyAdamWithAmsgrad ResourceApplyAdaMax ResourceApplyAdagrad "
     "ResourceApplyAdagradV2 ResourceApplyAdadelta ResourceApplyRMSProp "
     "ResourceApplyCenteredRMSProp ResourceSparseApplyMomentum "
     "ResourceSparseApplyKerasMomentum ResourceSparseApplyAdagrad ResourceSparseApplyAdagradV2 "
     "ResourceSparseApplyAdadelta ResourceSparseApplyRMSProp",
     Optimizer},
    {"StatelessRandomGetKeyCounter StatelessRandomUniform StatelessRandomUniformV2 "
     "StatelessRandomNormal StatelessRandomNormalV2 StatelessTruncatedNormal "
     "StatelessTruncatedNormalV2 StatelessRandomUniformInt StatelessRandomUniformIntV2 "
     "StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2 StatelessRandomGammaV2 "
     "StatelessRandomGammaV3 RandomUniform RandomUniformInt RandomStandardNormal "
     "TruncatedNormal",
     Random},
    {"EmptyTensorList TensorListReserve TensorListFromTensor TensorListScatterV2 "
     "TensorListScatterIntoExistingList TensorListLength TensorListElementShape "
     "TensorListResize TensorListGetItem TensorListSetItem TensorListPushBack "
     "TensorListPopBack TensorListStack TensorListGather",
     List},
    {"OptionalNone OptionalFromValue OptionalHasValue OptionalGetValue", Optional},
});

}  // namespace state_recipes
}  // namespace

absl::Span<const KernelRecipe> StateRecipes() { return state_recipes::kRecipes; }

}  // namespace podsim
