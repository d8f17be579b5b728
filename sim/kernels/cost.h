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

// What the kernel model needs to know of a kernel, besides its arithmetic and its bytes.
struct KernelShape {
  // Of [m,k] x [k,n], in any number of batches.
  static KernelShape Product(Precision precision, int64_t m, int64_t n, int64_t k);
  // A causal kernel's flops leave out the masked scores.
  static KernelShape Attention(Precision precision, int64_t queries, int64_t keys, int64_t head_dim,
                               bool is_causal);
  static KernelShape Elementwise(Precision precision);
  static KernelShape Rowwise(Precision precision, int64_t rows);

  // Of 8 bits or less.
  bool has_narrow_operands() const {
    return precision == Precision::kF8 || precision == Precision::kF4 ||
           precision == Precision::kS8 || precision == Precision::kS4;
  }

  KernelFamily family = KernelFamily::kElementwise;
  Precision precision = Precision::kBf16;
  bool is_causal = false;
  // Rows, columns and the length of each sum. One that is not known is 0, and counts as large.
  int32_t m = 0;
  int32_t n = 0;
  int32_t k = 0;

  bool operator==(const KernelShape&) const = default;
};

// That of a product of such operands. For f32 it is the default of XLA and TensorFlow.
Precision PrecisionOf(DType dtype);

struct KernelCost {
  // A count of operations.
  double flops = 0;
  // Read and written.
  int64_t bytes = 0;
  // The whole time, in place of the model's.
  std::optional<Duration> time;
  // It goes on from the kernel before it, in one compiled program.
  bool skips_launch = false;
  // Without one, the kernel runs at the device's 16-bit peak and its memory's full rate.
  std::optional<KernelShape> shape;
  // Of a module's or a graph's op, where the cluster's CostModel reads it.
  std::shared_ptr<const OpSignature> signature;

  // Refuses a negative figure.
  absl::Status Validate() const;
  // By the kernel model of docs/kernels.md. A figure that is not set costs nothing.
  Duration On(const DeviceFigures& figures) const;
  // Whether the time is given, or measurements of the device stand behind it.
  bool IsCalibratedOn(const DeviceFigures& figures) const;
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
