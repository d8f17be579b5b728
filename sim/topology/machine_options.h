// What a preset's name, or a real machine's printout, leaves open.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace podsim {

enum class NetworkShape : uint8_t {
  // The nth NICs of all hosts share leaf switches.
  kRail,
  // Each host's NICs go to one leaf switch.
  kFatTree,
};

// An unset option has a default. An import lists those that it used in TopologySpec::assumptions.
struct MachineOptions {
  // A model such as "H100", and a generation such as "v5e".
  std::optional<std::string> gpu;
  std::optional<std::string> tpu;
  // Whether a TPU slice is wired as a twisted torus.
  std::optional<bool> twisted;
  // Copies of a GPU host, and the network between them.
  std::optional<int> hosts;
  std::optional<NetworkShape> network;
  // What a leaf switch's hosts can send, over what its links to the spine can carry.
  std::optional<double> oversubscription;
  std::optional<int> hosts_per_leaf;
  // Bytes a second.
  std::optional<double> nic_bandwidth;
  // For an NCCL file that lists no NVLinks: whether an NVSwitch joins its GPUs.
  std::optional<bool> nvswitch;
  // For a TF_CONFIG: the GPUs of each task that is no parameter server.
  std::optional<int> gpus_per_task;

  bool operator==(const MachineOptions&) const = default;
};

}  // namespace podsim
