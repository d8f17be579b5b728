#include "podsim/sim/lowering/tf_interpreter/graph_checks.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/primitives/elements.h"

namespace podsim {
namespace {

absl::Status CheckStatedShape(const NodeRun& run, const Tensor& type) {
  const std::optional<Shape> wanted = run.attrs().Integers("shape");
  const auto suits = [](int64_t stated, int64_t size) { return stated < 0 || stated == size; };
  if (!wanted || std::ranges::equal(*wanted, type.shape(), suits)) return absl::OkStatus();
  return Refuse(Reason::kInvalidTensor, "its input is ", type.TypeString(),
                ", and needs the shape ", Bracketed(*wanted));
}

absl::Status CheckFinite(const NodeRun& run, const Tensor& tensor) {
  for (const double value : tensor.ToDoubles()) {
    if (std::isfinite(value)) continue;
    const std::string message = run.attrs().Text("message").value_or("");
    return Refuse(Reason::kInvalidTensor, "its input has ",
                  std::isnan(value) ? "a NaN" : "an infinity",
                  message.empty() ? "" : Cat(": ", Quoted(message)));
  }
  return absl::OkStatus();
}

absl::Status CheckAssertion(const NodeRun& run, const Tensor& condition) {
  PODSIM_RETURN_IF_ERROR(CheckShape(condition, {}));
  if (!condition.has_values()) return absl::OkStatus();
  PODSIM_ASSIGN_OR_RETURN(const Shape holds, CallKernel([&] { return IntegersOf(condition); }));
  if (holds[0] != 0) return absl::OkStatus();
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
  return Refuse(Reason::kInvalidTensor, "the assertion failed", data);
}

}  // namespace

absl::Status RunCheck(const NodeRun& run, const std::vector<MissingValues>& missing_values,
                      bool is_shape_only) {
  const std::string_view op = run.op();
  if (op == "Abort") return Refuse(Reason::kUnsupported, "it would end TensorFlow's process");
  const bool checks_shape = op == "EnsureShape" || op == "PlaceholderWithDefault";
  // XLA compiles these to nothing.
  const bool checks_values =
      (op == "Assert" || op == "CheckNumerics" || op == "CheckNumericsV2") && !run.is_compiled;
  if ((!checks_shape && !checks_values) || run.inputs.empty()) return absl::OkStatus();
  const GraphValue& input = run.inputs[0];
  const bool lacks_what_it_checks =
      input.why_missing >= 0 && (checks_values || input.pieces.empty());
  if (lacks_what_it_checks && !is_shape_only) {
    const MissingValues& cause = missing_values[input.why_missing];
    return Refuse(Reason::kUnsupported, "its check needs ", Quoted(cause.node), " (", cause.op,
                  "), and ", cause.why, "\n  Feed that node, or set \"shape_only\": true.");
  }
  if (input.pieces.empty()) return absl::OkStatus();
  if (checks_shape) return CheckStatedShape(run, input.Type());
  if (op == "Assert") return CheckAssertion(run, input.pieces[0].data);
  for (const Piece& piece : input.pieces) PODSIM_RETURN_IF_ERROR(CheckFinite(run, piece.data));
  return absl::OkStatus();
}

}  // namespace podsim
