#include "podsim/sim/placement/clustering.h"

#include <utility>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/device_name.h"
#include "podsim/sim/model/graphs/checked_graph.h"
#include "podsim/sim/placement/passes/cluster_checked.h"
#include "podsim/sim/placement/passes/place_checked.h"

namespace podsim {
namespace {

// The devices of one type that a cluster's nodes are on.
struct DevicesOfType {
  // False if the device is another one. Of two names for one device, the fuller is kept.
  bool Add(const std::string& new_text, const DeviceName& new_name) {
    if (text && new_name.Matches(name)) return true;
    if (text && !name.Matches(new_name)) return false;
    text = new_text;
    name = new_name;
    return true;
  }

  std::optional<std::string> text;
  DeviceName name;
};

}  // namespace

// A cluster may have one GPU, one CPU and one device of any other type, which TensorFlow calls
// unknown. It prefers them in the order GPU, unknown, CPU.
absl::StatusOr<std::optional<std::string>> PickXlaDevice(const std::vector<std::string>& devices,
                                                         bool allow_mixing_unknown_and_cpu) {
  std::vector<DeviceName> names;
  for (const std::string& text : devices) {
    const absl::StatusOr<DeviceName> name = DeviceName::Parse(text);
    if (!name.ok() || !text.starts_with('/'))
      return Refuse(Reason::kMalformedXlaDevice, Quoted(text),
                    " is no device's name, such as /job:w/replica:0/task:0/device:GPU:0");
    names.push_back(*name);
  }

  DevicesOfType gpu;
  DevicesOfType cpu;
  std::optional<std::string> unknown;
  for (size_t i = 0; i < devices.size(); ++i) {
    bool is_the_only_one = false;
    if (names[i].type == "GPU") {
      is_the_only_one = gpu.Add(devices[i], names[i]);
    } else if (names[i].type == "CPU") {
      is_the_only_one = cpu.Add(devices[i], names[i]);
    } else {
      is_the_only_one = !unknown || unknown == devices[i];
      unknown = devices[i];
    }
    if (!is_the_only_one) return std::nullopt;
  }
  if (!unknown) return gpu.text ? gpu.text : cpu.text;
  const bool may_mix = !gpu.text && (!cpu.text || allow_mixing_unknown_and_cpu);
  if (may_mix) return unknown;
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
