#include "podsim/python/native/pod_settings.h"

#include <utility>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/engine/json/fault_json.h"
#include "podsim/sim/formats/topology_file.h"
#include "podsim/sim/scenario/steps/hlo_step.h"
#include "podsim/sim/scenario/steps/op_cost_fields.h"

namespace podsim {

struct PodSettings {
  std::string topology;
  bool shape_only = false;
  uint64_t seed = 0;
  double jitter = 0;
  bool trace = false;
  std::vector<Fault> faults;
  OpCosts op_costs;
  Keyed<int64_t> trip_counts;
  Attention attention = Attention::kPlain;
  double memory_fraction = HloOptions().memory_fraction;
};

template <>
struct Table<PodSettings> {
  static constexpr std::string_view kName = "pod";
  static Fields<PodSettings> Make() {
    using S = PodSettings;
    return {
        Required<&S::topology>("topology", "A preset, a path or JSON."),
        Optional<&S::shape_only>("shape_only", "Whether only small arrays have values."),
        Optional<&S::seed>("seed", "Orders simultaneous events."),
        Optional<&S::jitter, JitterCodec>("jitter", "How much longer a kernel may take."),
        Optional<&S::trace>("trace", "Whether to record a trace."),
        Optional<&S::faults>("faults", "As a scenario's."),
        Optional<&S::op_costs>("op_costs", "As for a run of HLO."),
        Optional<&S::trip_counts>("trip_counts", "As for a run of HLO."),
        Optional<&S::attention, EnumCodec<Attention, kAttentionNames>>("attention",
                                                                       "As for a run of HLO."),
        Optional<&S::memory_fraction, FractionCodec>("memory_fraction", "As for a run of HLO.")};
  }
};

namespace python {

absl::StatusOr<std::shared_ptr<pjrt::Pod>> PodOfSettings(const std::string& json,
                                                         std::shared_ptr<pjrt::Computer> computer) {
  const auto settings = Read<PodSettings>(JsonDocument::Parse(json)->root());
  const pjrt::PodOptions options{
      .cluster = {.seed = settings.seed, .jitter = settings.jitter, .record_trace = settings.trace},
      .hlo = {.trip_counts = {settings.trip_counts.begin(), settings.trip_counts.end()},
              .memory_fraction = settings.memory_fraction,
              .op_costs = settings.op_costs,
              .attention = settings.attention},
      .is_shape_only = settings.shape_only};
  PODSIM_ASSIGN_OR_RETURN(
      auto pod, pjrt::Pod::Create(LoadTopology(settings.topology), options, std::move(computer)));
  for (const Fault& fault : settings.faults) PODSIM_RETURN_IF_ERROR(pod->Inject(fault));
  return pod;
}

}  // namespace python
}  // namespace podsim
