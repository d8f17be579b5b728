#include "podsim/sim/lowering/compile_hlo.h"

#include <memory>
#include <utility>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/lowering/hlo/module_code.h"

namespace podsim {

absl::StatusOr<Executable> CompileHlo(Cluster& cluster, const HloModule& module,
                                      const HloOptions& options) {
  if (options.inputs)
    return Refuse(Reason::kMisuse, "CompileHlo takes no inputs; give arrays to each launch");
  if (!options.check_memory)
    return Refuse(Reason::kMisuse,
                  "a launch always takes its memory, so check_memory cannot be off");
  const auto source = std::make_shared<ModuleSource>(cluster, module, options);
  PreparedModule& prepared = source->module;
  HloResult findings;
  PODSIM_RETURN_IF_ERROR(prepared.Prepare(findings));
  // The cluster's clock has no way to say that a time is only a lower bound.
  if (!findings.uncosted_ops.empty())
    return Refuse(Reason::kUnsupported, "podsim does not know the cost of ",
                  ListSome(findings.uncosted_ops), "\n  Give it in HloOptions::op_costs.");

  PODSIM_ASSIGN_OR_RETURN(ExecutableCode code, ExecutableCodeOf(cluster, source));
  const Dataflow& flow = prepared.flow();
  const ValueNeeds steering{.most_elements = limits::kSteeringElements};
  const ValueNeeds all{.given = flow.parameters, .wants_results = options.compute_outputs};
  PODSIM_ASSIGN_OR_RETURN(code.shape_only, VariantOf(cluster, flow, prepared.Emit(steering)));
  PODSIM_ASSIGN_OR_RETURN(code.with_values, VariantOf(cluster, flow, prepared.Emit(all)));
  return Executable(std::make_shared<const ExecutableCode>(std::move(code)));
}

}  // namespace podsim
