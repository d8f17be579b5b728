// Makes the parts of an Executable from a module.
#pragma once

#include <memory>
#include <utility>

#include "podsim/sim/lowering/hlo/prepared_module.h"
#include "podsim/sim/runtime/executor/executable_code.h"

namespace podsim {

// All that an executable's instructions refer to.
struct ModuleSource {
  ModuleSource(Cluster& cluster, const HloModule& text, HloOptions chosen)
      : options(std::move(chosen)), module(cluster, text, options) {}

  HloOptions options;
  PreparedModule module;
};

// Of a module that has been prepared, and without its variants. Refuses one that can never fit.
absl::StatusOr<ExecutableCode> ExecutableCodeOf(Cluster& cluster,
                                                const std::shared_ptr<ModuleSource>& source);
absl::StatusOr<ExecutableCode::Variant> VariantOf(Cluster& cluster, const Dataflow& flow,
                                                  const EmittedCode& emitted);

}  // namespace podsim
