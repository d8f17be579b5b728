// How long a kernel takes on a device.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// What a kernel works on. The tensors are shape-only.
struct OpSignature {
  // HLO's opcode or custom call target, or TensorFlow's op. A fusion is its heavy op, if it has
  // one.
  std::string op;
  std::vector<Tensor> operands;
  std::vector<Tensor> results;
};

struct KernelCost {
  // A count of operations.
  double flops = 0;
  // Read and written.
  int64_t bytes = 0;
  // The whole time, in place of the model's.
  std::optional<Duration> time;
  // It goes on from the kernel before it, in one compiled program.
  bool skips_launch = false;
  // Of a module's or a graph's op, where the cluster's CostModel reads it.
  std::shared_ptr<const OpSignature> signature;

  // Refuses a negative figure.
  absl::Status Validate() const;
  // The launch overhead, and then the longer of the arithmetic and the memory traffic. A figure
  // that is not set costs nothing.
  Duration On(const DeviceFigures& figures) const;
};

// Times every kernel of a cluster, whichever front end it comes from.
class CostModel {
 public:
  virtual ~CostModel() = default;
  // Never asked about a kernel whose `time` is given. The result must not be negative.
  virtual Duration Estimate(const KernelCost& kernel, const DeviceSpec& device) const = 0;
  // Without this, no KernelCost::signature is made, which saves memory on large graphs.
  virtual bool reads_signatures() const { return true; }

  Duration TimeOf(const KernelCost& kernel, const DeviceSpec& device) const {
    return kernel.time ? *kernel.time : Estimate(kernel, device);
  }
};

// The default, which is KernelCost::On.
const CostModel& RooflineModel();

// What the user says that ops cost, in place of podsim's own figure. A key is the name of one op,
// or else of a kind of op.
using OpCosts = std::map<std::string, KernelCost>;

}  // namespace podsim
