#include "podsim/sim/scenario/validation/margins.h"

#include <algorithm>
#include <cmath>

#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/model/json/model_json.h"
#include "podsim/sim/runtime/json/collective_json.h"
#include "podsim/sim/scenario/validation/question.h"

namespace podsim {
namespace {

struct Rounding {
  // The most that one rounding changes a number, as a share of it.
  double unit = 0;
  // Below this, numbers lose bits, and accelerators take them for 0.
  double smallest = 0;
};

Rounding RoundingOf(DType dtype) {
  if (dtype == DType::kF16) return {0x1p-11, 0x1p-14};
  if (dtype == DType::kBf16) return {0x1p-8, 0x1p-126};
  if (dtype == DType::kF32) return {0x1p-24, 0x1p-126};
  return dtype == DType::kF64 ? Rounding{0x1p-53, 0x1p-1022} : Rounding{};
}

// 0 for one that is not finite.
double SizeOfValue(Json value) { return value.is_number() ? std::abs(value.AsDouble()) : 0; }

std::vector<double> SizesOf(Json tensor) {
  std::vector<double> sizes;
  for (const Json value : tensor["values"]) sizes.push_back(SizeOfValue(value));
  return sizes;
}

// Empty for a step that only moves or picks values.
std::optional<Reduction> ArithmeticOf(Json step) {
  const std::optional<Json> op = step.Given("op");
  if (!op) return std::nullopt;
  const CollectiveSpec spec{.op = EnumCodec<CollectiveOp, kCollectiveNames>::Read(*op)};
  if (!spec.reduces()) return std::nullopt;
  const std::optional<Json> given = step.Given("reduce");
  const Reduction reduce =
      given ? EnumCodec<Reduction, kReductionNames>::Read(*given) : Reduction::kSum;
  if (reduce == Reduction::kMin || reduce == Reduction::kMax) return std::nullopt;
  return reduce;
}

bool MayReduce(Json run, const Graph& graph) {
  for (int node = 0; node < graph.size(); ++node) {
    if (graph.op(node).find("Reduce") != std::string_view::npos) return true;
  }
  return run.Given("hlo") || HasRegions(graph);
}

}  // namespace

std::unique_ptr<JsonDocument> Margins::SumsOf(bool sizes) const {
  const auto question = JsonDocument::Parse(WriteStepQuestion(plain_, step_));
  std::vector<std::string> inputs;
  for (const Json input : question->root()["inputs"]) {
    const bool is_listed = sizes && input.Given("values");
    const bool is_complex = IsComplex(Read<DType>(input["dtype"]));
    inputs.push_back(WithMembers(
        input, {{"dtype", is_complex ? R"("c128")" : R"("f64")"},
                {"fill", is_listed ? "" : "1"},
                {"values", is_listed ? JsonWriter().Value(SizesOf(input)).Take() : ""}}));
  }
  const auto step = JsonDocument::Parse(
      WithMembers(question->root(), {{"inputs", Bracketed(inputs)}, {"reduce", ""}}));
  return JsonDocument::Parse(plain_.Ask(*step_.kind, step->root()).text);
}

// Each element's margin is `floor + share * size`. The step's own tolerance gives the two if it has
// one. Otherwise they bound the rounding that a correct backend may have: a fixed number of last
// places for a run, and for a reduction one rounding for each member of its group.
std::vector<double> Margins::Of(Json tensor, size_t position) {
  const Json step = *step_.resolved;
  const Rounding rounding = RoundingOf(
      RealTypeOf(Read<DType>((tensor.Find("dtype") ? tensor : step["tensor"])["dtype"])));
  std::vector<double> margins = SizesOf(tensor);
  if (rounding.unit == 0 || margins.empty()) return std::vector<double>(margins.size());
  double share = rounding.unit;
  // A subnormal number is printed with fewer digits.
  double floor = rounding.smallest * rounding.unit;
  if (step.Given("tolerance")) {
    share = step_.header.tolerance.rel;
    floor = step_.header.tolerance.abs;
  } else if (step_.kind->name == "run") {
    // Libraries differ by many last places in exp and tanh, and add up in orders of their own.
    const auto devices = static_cast<double>(
        MayReduce(step, plain_.context().graph) ? plain_.context().topology.numbered().size() : 1);
    constexpr double kLastPlacesOfWideFloats = 256;
    constexpr double kLastPlacesOfNarrowFloats = 4;
    const bool is_wide = rounding.unit <= RoundingOf(DType::kF32).unit;
    share = rounding.unit * (is_wide ? kLastPlacesOfWideFloats : kLastPlacesOfNarrowFloats);
    floor = (rounding.unit * (devices + 1) * std::ranges::max(margins)) +
            std::min(Tolerance().abs, share);
  } else if (const std::optional<Reduction> reduce = ArithmeticOf(step)) {
    if (counts_ == nullptr) counts_ = SumsOf(/*sizes=*/false);
    if (sizes_ == nullptr) sizes_ = SumsOf(/*sizes=*/true);
    // With a fault, the same step in f64 may be refused.
    if (!counts_->root().Find("outputs")) return std::vector<double>(margins.size());
    const double members = SizesOf(*counts_->root()["outputs"].At(position)).at(0);
    // A sum's error follows the sizes of its addends, however much they cancel.
    if (reduce != Reduction::kProd) margins = SizesOf(*sizes_->root()["outputs"].At(position));
    share = rounding.unit * (reduce == Reduction::kProd ? 2 * members : members + 1);
    // An average rounds its factor, and each product with it, too.
    if (reduce == Reduction::kAvg) share = (share + (2 * rounding.unit)) / members;
    floor = rounding.smallest * members;
  }
  for (double& margin : margins) margin = floor + (share * margin);
  return margins;
}

}  // namespace podsim
