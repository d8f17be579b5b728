#include "podsim/sim/lowering/tf_interpreter/compiled_calls.h"

#include <algorithm>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/op_table.h"

namespace podsim {

absl::Status CheckLocalVariables(const NodeRun& call, const std::vector<GraphVariable>& variables,
                                 const Topology& topology) {
  for (const GraphValue& input : call.inputs) {
    if (!input.is_variable()) continue;
    const GraphVariable& variable = variables[input.variable];
    if (variable.device == call.step.device) continue;
    return Refuse(
        Reason::kColocationConflict, "XLA compiles it for ", topology.ShortName(call.step.device),
        ", where it cannot reach the variable ", Quoted(variable.name), " on ",
        topology.ShortName(variable.device),
        "\n  Put both on one device, or read the variable outside the compiled function.");
  }
  return absl::OkStatus();
}

absl::Status CheckCompilable(const NodeRun& run) {
  // TensorFlow drops or folds these before it compiles.
  if (run.inputs.empty() || run.op() == "LoopCond") return absl::OkStatus();
  const auto is_for_xla = [](const OpDef::Kernel& kernel) {
    return kernel.device_type == "XLA_CPU" || kernel.device_type == "XLA_GPU" ||
           kernel.device_type == "TPU" || kernel.device_type == "DEFAULT";
  };
  const OpDef& op = *run.signature().op;
  if (!op.has_signature || std::ranges::any_of(op.kernels, is_for_xla)) return absl::OkStatus();
  return Refuse(Reason::kNoKernel,
                "it is in a function with jit_compile, and XLA does not compile it");
}

}  // namespace podsim
