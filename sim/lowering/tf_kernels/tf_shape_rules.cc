#include "podsim/sim/lowering/tf_kernels/tf_shape_rules.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"

namespace podsim {
namespace {

// How the shape of an op's first output follows from one of its inputs.
struct ShapeRule {
  enum class Kind : uint8_t {
    kSameShape,
    // The input is a vector of the sizes.
    kSizes,
    // It broadcasts with the next input.
    kBroadcast,
  };

  Kind kind;
  size_t input;
  // With spaces between them.
  std::string_view ops;
};

constexpr auto kShapeRules = std::to_array<ShapeRule>({
    {ShapeRule::Kind::kSameShape, 0,
     "AdjustContrastv2 AdjustHue AdjustSaturation Angle ApproximateEqual BesselI0 BesselI0e "
     "BesselI1 BesselI1e BiasAddV1 ComplexAbs Conj CumulativeLogsumexp DeepCopy Digamma Erfinv "
     "FakeQuantWithMinMaxArgs FakeQuantWithMinMaxArgsGradient FakeQuantWithMinMaxVars "
     "FakeQuantWithMinMaxVarsPerChannel Imag InplaceAdd InplaceSub InplaceUpdate LRN LRNGrad "
     "Lgamma "
     "MatrixSetDiagV3 MaxPoolGradV2 MaxPoolGradWithArgmax Ndtri PopulationCount "
     "QuantizeAndDequantizeV2 QuantizeAndDequantizeV4 RandomShuffle Real ReverseSequence "
     "StatelessShuffle TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterSub "
     "TensorScatterUpdate TensorStridedSliceUpdate"},
    {ShapeRule::Kind::kSizes, 0,
     "ParameterizedTruncatedNormal StatelessParameterizedTruncatedNormal "
     "StatelessRandomBinomial StatelessRandomGammaV2 StatelessRandomGammaV3 StatelessRandomPoisson "
     "StridedSliceGrad"},
    {ShapeRule::Kind::kSizes, 1, "BroadcastTo Reshape SparseToDense"},
    {ShapeRule::Kind::kSizes, 2,
     "ScatterNd StatefulStandardNormalV2 StatefulTruncatedNormal StatefulUniform"},
    {ShapeRule::Kind::kBroadcast, 0, "Complex Igamma Igammac NextAfter Polygamma Zeta"},
});

std::optional<Shape> FollowRule(const ShapeRule& rule,
                                const std::vector<std::optional<Tensor>>& inputs) {
  const auto is_known = [&](size_t i) { return i < inputs.size() && inputs[i]; };
  if (!is_known(rule.input)) return std::nullopt;
  const Tensor& input = *inputs[rule.input];
  switch (rule.kind) {
    case ShapeRule::Kind::kSameShape:
      return input.shape();
    case ShapeRule::Kind::kSizes:
      return input.has_values() ? std::optional(IntegersOf(input)) : std::nullopt;
    case ShapeRule::Kind::kBroadcast:
      break;
  }
  if (!is_known(rule.input + 1)) return std::nullopt;
  return BroadcastShapes(input.shape(), inputs[rule.input + 1]->shape());
}

std::optional<Shape> ShapeByRule(std::string_view op,
                                 const std::vector<std::optional<Tensor>>& inputs) {
  for (const ShapeRule& rule : kShapeRules) {
    if (std::ranges::count(Split(rule.ops, ' '), op) == 0) continue;
    return CallKernel([&] { return FollowRule(rule, inputs); }).value_or(std::nullopt);
  }
  return std::nullopt;
}

// Some ops have an attr of their own for it. That of a dataset is about the dataset's elements.
std::optional<Shape> ShapeInOwnAttr(std::string_view op, const NodeAttrs& attrs, size_t output) {
  if (op == "FakeParam" || op == "InfeedDequeue") return attrs.Integers("shape");
  const bool lists_shapes = op == "IteratorGetNext" || op == "IteratorGetNextSync" ||
                            op == "MultiDeviceIteratorGetNextFromShard" || op == "OptionalGetValue";
  const AttrValue* listed = attrs.Find(op == "InfeedDequeueTuple" ? "shapes" : "output_shapes");
  if (listed == nullptr || (!lists_shapes && op != "InfeedDequeueTuple")) return std::nullopt;
  const Attrs renamed = {{"_output_shapes", *listed}};
  return NodeAttrs(renamed).OutputShape(output);
}

}  // namespace

std::optional<Shape> InferOutputShape(std::string_view op, const NodeAttrs& attrs,
                                      const std::vector<std::optional<Tensor>>& inputs,
                                      size_t output) {
  const auto is_complete = [](const std::optional<Shape>& shape) {
    return shape && ValidateShape(*shape).ok();
  };
  std::optional<Shape> shape = attrs.OutputShape(output);
  if (!is_complete(shape)) shape = ShapeInOwnAttr(op, attrs, output);
  if (!is_complete(shape) && output == 0) shape = ShapeByRule(op, inputs);
  return is_complete(shape) ? shape : std::nullopt;
}

}  // namespace podsim
