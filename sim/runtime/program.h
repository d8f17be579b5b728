// What each device does. Build one with ProgramBuilder, and run it on any cluster of its topology:
//
//   RunResult result = *Execute(cluster, program);
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "podsim/sim/runtime/cluster.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

struct ProgramCode;

// Immutable, and cheap to copy and to share between threads.
class Program {
 public:
  // For podsim itself. These are not part of the stable interface.
  Program(std::shared_ptr<const ProgramCode> code, const Topology& topology);
  // Refuses a topology with other devices than the one that it was built for.
  absl::StatusOr<std::shared_ptr<const ProgramCode>> CodeFor(const Topology& topology) const;

 private:
  std::shared_ptr<const ProgramCode> code_;
  std::vector<int> numbered_;
  std::vector<int> ids_;
};

// Where a device's time went. The three times add up to when it finished.
struct DeviceUsage {
  // An index into the topology.
  int device = 0;
  // For peers to arrive.
  Duration waiting{0};
  // In collectives, messages and copies that had started.
  Duration transferring{0};
  Duration computing{0};
  // In bytes, since the cluster began.
  int64_t peak_memory = 0;
  int64_t flops = 0;
};

// Whether measurements of the machine stand behind each kind of op of a run. A kind is unset if the
// run has none, or only such as were given their time.
struct CalibratedParts {
  bool all() const {
    return kernels != false && collectives != false && messages != false && host_copies != false &&
           overheads != false;
  }

  std::optional<bool> kernels;
  std::optional<bool> collectives;
  std::optional<bool> messages;
  std::optional<bool> host_copies;
  // What a framework or a compiler does to a whole step, beyond the sum of its ops.
  std::optional<bool> overheads;
};

struct RunResult {
  Duration time{0};
  // For each device that has an id, in order of id.
  std::vector<DeviceUsage> devices;
  // What passed here, but may hang on a real machine.
  std::vector<std::string> warnings;
  CalibratedParts calibration;
};

// Launches the program on every device, after their earlier launches, and waits for it. Buffers
// that it does not free stay allocated. The first failure ends it and frees them, and the cluster
// goes on.
absl::StatusOr<RunResult> Execute(Cluster& cluster, const Program& program);

}  // namespace podsim
