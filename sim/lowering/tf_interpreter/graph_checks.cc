#include "podsim/sim/lowering/tf_interpreter/graph_checks.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"

namespace podsim {
namespace {

void CheckStatedShape(const NodeRun& run, const Tensor& type) {
  const std::optional<Shape> wanted = run.attrs().Integers("shape");
  const auto suits = [](int64_t stated, int64_t size) { return stated < 0 || stated == size; };
  if (!wanted || std::ranges::equal(*wanted, type.shape(), suits)) return;
  Need(false, "its input is ", type.TypeString(), ", and needs the shape ", Bracketed(*wanted));
}

void CheckFinite(const NodeRun& run, const Tensor& tensor) {
  for (const double value : tensor.ToDoubles()) {
    if (std::isfinite(value)) continue;
    const std::string message = run.attrs().Text("message").value_or("");
    Need(false, "its input has ", std::isnan(value) ? "a NaN" : "an infinity",
         message.empty() ? "" : Cat(": ", Quoted(message)));
  }
}

void CheckAssertion(const NodeRun& run, const Tensor& condition) {
  NeedShape(condition, {});
  if (!condition.has_values() || IntegersOf(condition)[0] != 0) return;
  constexpr int64_t kMostShown = 3;
  std::string data;
  for (size_t i = 1; i < run.inputs.size(); ++i) {
    const GraphValue& input = run.inputs[i];
    if (input.pieces.size() != 1 || !input.pieces[0].data.has_values()) continue;
    std::vector<double> values = input.pieces[0].data.ToDoubles();
    const bool is_cut = std::ssize(values) > kMostShown;
    if (is_cut) values.resize(kMostShown);
    Append(data, data.empty() ? ": [" : " [", Join(values), is_cut ? ", ...]" : "]");
  }
  Need(false, "the assertion failed", data);
}

}  // namespace

void RunCheck(const NodeRun& run, const std::vector<Gap>& gaps, bool is_shape_only) {
  const std::string_view op = run.op();
  if (op == "Abort") TfOp::Unsupported("it would end TensorFlow's process");
  const bool checks_shape = op == "EnsureShape" || op == "PlaceholderWithDefault";
  // XLA compiles these to nothing.
  const bool checks_values =
      (op == "Assert" || op == "CheckNumerics" || op == "CheckNumericsV2") && !run.is_compiled;
  if ((!checks_shape && !checks_values) || run.inputs.empty()) return;
  const GraphValue& input = run.inputs[0];
  const bool lacks_what_it_checks = input.gap >= 0 && (checks_values || input.pieces.empty());
  if (lacks_what_it_checks && !is_shape_only) {
    const Gap& gap = gaps[input.gap];
    TfOp::Unsupported(Cat("its check needs ", Quoted(gap.node), " (", gap.op, "), and ", gap.why,
                          "\n  Feed that node, or set \"shape_only\": true."));
  }
  if (input.pieces.empty()) return;
  if (checks_shape) return CheckStatedShape(run, input.Type());
  if (op == "Assert") return CheckAssertion(run, input.pieces[0].data);
  for (const Piece& piece : input.pieces) CheckFinite(run, piece.data);
}

}  // namespace podsim
