#include "podsim/sim/placement/clustering.h"

#include <array>
#include <utility>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/device_name.h"
#include "podsim/sim/model/graphs/checked_graph.h"
#include "podsim/sim/placement/passes/cluster_checked.h"
#include "podsim/sim/placement/passes/place_checked.h"

namespace podsim {

absl::StatusOr<std::optional<std::string>> PickXlaDevice(const std::vector<std::string>& devices,
                                                         bool allow_mixing_unknown_and_cpu) {
  // In order of preference: GPU, unknown, CPU.
  std::array<std::optional<std::pair<std::string, DeviceName>>, 3> chosen;
  std::vector<DeviceName> names;
  for (const std::string& text : devices) {
    const absl::StatusOr<DeviceName> name = DeviceName::Parse(text);
    if (!name.ok() || !text.starts_with('/'))
      return Refuse(Reason::kMalformedXlaDevice, Quoted(text),
                    " is no device's name, such as /job:w/replica:0/task:0/device:GPU:0");
    names.push_back(*name);
  }
  for (size_t i = 0; i < devices.size(); ++i) {
    const size_t kind = names[i].type == "GPU" ? 0 : (names[i].type == "CPU" ? 2 : 1);
    auto& held = chosen[kind];
    if (held && held->first == devices[i]) continue;
    if (held && kind == 1) return std::nullopt;
    if (held && names[i].Matches(held->second)) continue;
    if (held && !held->second.Matches(names[i])) return std::nullopt;
    held = {devices[i], names[i]};
  }
  if (chosen[1] && (chosen[0] || (chosen[2] && !allow_mixing_unknown_and_cpu))) return std::nullopt;
  for (const auto& held : chosen) {
    if (held) return held->first;
  }
  return std::nullopt;
}

std::string_view CompileDeviceType(std::string_view device_type) {
  if (device_type == "TPU") return "XLA_TPU_JIT";
  Consume(device_type, "XLA_");
  if (device_type == "GPU") return "XLA_GPU_JIT";
  return device_type == "CPU" ? "XLA_CPU_JIT" : "";
}

absl::StatusOr<Clustering> ClusterGraph(const Graph& graph, const Topology& topology,
                                        const AutoClusterOptions& options) {
  PODSIM_ASSIGN_OR_RETURN(const CheckedGraph checked,
                          CheckedGraph::Check(graph, topology.spec().ops));
  PODSIM_ASSIGN_OR_RETURN(Placement placement, PlaceChecked(checked, topology, options.place));
  PODSIM_ASSIGN_OR_RETURN(Clustering found,
                          ClusterChecked(checked, topology, std::move(placement), options));
  for (int node = 0; node < graph.size(); ++node) {
    if (found.left_out[node] != kLeftOutAsACall) continue;
    return Refuse(Reason::kUnsupported, checked.Describe(node),
                  " calls a function. TensorFlow may cluster it, and podsim cannot tell with "
                  "what\n  Inline the call, as convert_variables_to_constants_v2 does.");
  }
  return found;
}

}  // namespace podsim
