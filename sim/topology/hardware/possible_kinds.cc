#include "podsim/sim/topology/hardware/possible_kinds.h"

#include <algorithm>

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/topology/hardware/gpu_catalog.h"
#include "podsim/sim/topology/hardware/tpu_generations.h"

namespace podsim {

std::string AskForKind(const std::vector<std::string>& possible_kinds) {
  PODSIM_CHECK(!possible_kinds.empty());
  std::vector<std::string> names;
  for (const std::string& kind : possible_kinds) {
    const TpuGeneration* tpu = GenerationOfKind(kind);
    const GpuModel* gpu = GpuCatalog::Get().OfKind(kind);
    if (tpu == nullptr && gpu == nullptr) {
      return Cat("podsim has no figures for the ", kind,
                 ". Give its 'memory' and 'flops' under 'device_types', or set 'gpu' (--gpu) to "
                 "a model like it.");
    }
    names.push_back(tpu != nullptr ? tpu->names[0] : gpu->names[0]);
  }
  const char* option = GenerationOfKind(possible_kinds[0]) != nullptr ? "tpu" : "gpu";
  return Cat("The file does not name the model, and fits each of ", Join(names), ". Set '", option,
             "' (--", option, ").");
}

absl::Status RequireKnownKind(const Topology& topology, std::string_view question) {
  const std::vector<std::string>& kinds = topology.spec().possible_kinds;
  if (kinds.empty()) return absl::OkStatus();
  return Refuse(Reason::kInvalidTopology, question, " depends on the devices' model\n  ",
                AskForKind(kinds));
}

absl::Status RequireKnownFabric(const Topology& topology) {
  const auto has_no_links = [](const std::string& kind) {
    const GpuModel* gpu = GpuCatalog::Get().OfKind(kind);
    return gpu != nullptr && gpu->links == 0;
  };
  if (std::ranges::none_of(topology.spec().possible_kinds, has_no_links)) return absl::OkStatus();
  if (std::ranges::count(topology.links(), LinkKind::kFabric, &Link::kind) == 0)
    return absl::OkStatus();
  return RequireKnownKind(topology, "whether NVLink joins the GPUs");
}

}  // namespace podsim
