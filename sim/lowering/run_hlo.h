// Runs a compiled XLA program on a cluster:
//
//   HloResult step = *RunHlo(cluster, *HloModule::Load("step.hlo"));
//
// A device's *position* is its partition, or with replicas, replica * partitions + partition.

#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/hlo/hlo_module.h"
#include "podsim/sim/kernels/cost.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/runtime/cluster.h"
#include "podsim/sim/runtime/program.h"

namespace podsim {

// How an accelerator runs the attention that a laptop's module spells out. docs/laptop-modules.md
// explains both.
enum class Attention : uint8_t {
  // One kernel, which keeps the scores on the chip and skips those that a causal mask hides.
  kFused,
  // As it is written, with the scores in memory.
  kPlain,
};
inline constexpr std::array<std::string_view, 2> kAttentionNames = {"fused", "plain"};

struct HloOptions {
  // As [position][parameter], with tuples flattened. Unset is a shape-only run.
  std::optional<std::vector<std::vector<Tensor>>> inputs;
  // The id at each position. Empty takes the first ids in order.
  std::vector<int> device_order;
  // By the name of a `while` or a `conditional`. What they compute is then shape-only.
  std::map<std::string, int64_t, std::less<>> trip_counts;
  std::map<std::string, int64_t, std::less<>> branches;
  // A module from XLA's CPU compiler is *retargeted* on accelerators: timed and sized as their own
  // compiler would have made it. Values do not change. The next two are on by default only then.
  // Gives the arrays that the CPU compiler widened their own type back.
  std::optional<bool> undo_widening;
  // Runs synchronous collectives beside compute that does not depend on them.
  std::optional<bool> overlap;
  // Off, a program that does not fit runs all the same.
  bool check_memory = true;
  // Off, only values that steer the run are computed.
  bool compute_outputs = true;
  // From this size, all-gathers and replicated arrays are flagged.
  int64_t large_bytes = int64_t{256} << 20;
  // The share of a GPU's memory that JAX takes for its pool: XLA_PYTHON_CLIENT_MEM_FRACTION.
  double memory_fraction = 0.75;
  // By an instruction's name, that name without its number, a custom call's target, or an opcode.
  OpCosts op_costs;
  // Retargets nothing.
  bool as_compiled = false;
  // It matters where HloResult::retargeting lists any attention.
  Attention attention = Attention::kPlain;
};

struct HloBuffer {
  // Of the instruction that writes it.
  std::string name;
  std::string type;
  // "argument", "output", "constant" or "temporary".
  std::string role;
  int64_t bytes = 0;
  int64_t unpadded_bytes = 0;
  // Such as "train.py:12", or empty.
  std::string source;
};

// Of one device, with any padding to tiles.
struct HloMemory {
  int64_t argument_bytes = 0;
  int64_t output_bytes = 0;
  // The outputs that reuse a donated argument.
  int64_t donated_bytes = 0;
  // The heap of the temporaries that found no room in an output, with its gaps, and the constants.
  int64_t temporary_bytes = 0;
  // With each buffer aligned.
  int64_t peak_bytes = 0;
  // Unset is no limit. On a GPU it is JAX's pool.
  std::optional<int64_t> capacity;
  // At the peak, the largest first.
  std::vector<HloBuffer> largest;
  // What a TPU's module keeps in VMEM at once, and how much of that the device has.
  int64_t on_chip_bytes = 0;
  std::optional<int64_t> on_chip_capacity;
  // Whether `capacity` is only a share of what the device has.
  bool is_pooled = false;

  bool fits_on_chip() const { return on_chip_bytes <= on_chip_capacity.value_or(on_chip_bytes); }
  bool fits() const { return peak_bytes <= capacity.value_or(peak_bytes) && fits_on_chip(); }
};

// What one call does to the links, when it has them to itself and none has failed.
struct LinkUse {
  Duration time{0};
  // How many directions of links of each kind carry some of it.
  std::map<LinkKind, int> links;
  std::optional<BusiestLink> busiest;
};

struct HloCollective {
  std::string name;
  // HLO's opcode.
  std::string op;
  // Of one call, as nccl-tests gives the size.
  int64_t bytes = 0;
  int group_size = 0;
  // For the mean device that makes it: its calls, and the time that they took in all.
  int64_t calls = 0;
  Duration time{0};
  std::optional<LinkUse> alone;
  int line = 0;
  std::string source;
};

// Instructions of one kind whose values podsim cannot compute.
struct HloShapeOnlyOp {
  // The opcode, or a custom call's target.
  std::string op;
  // What its time rests on: "flops", "bytes", "collective", "given", "unknown" or "none".
  std::string cost;
  int count = 0;
  // Of the first.
  int line = 0;
};

// What was recognised in a module from XLA's CPU compiler.
struct HloRetargeting {
  // Products that stand for a `ragged_dot`.
  int ragged_products = 0;
  // Results of all-reduces that are only sliced.
  int reduce_scatters = 0;
  // The place of each attention that an accelerator could run as one kernel.
  std::vector<std::string> attention;
};

struct HloResult {
  // It has every device of the topology.
  RunResult run;
  std::vector<int> device_order;
  // As [position][result], with tuples flattened.
  std::vector<std::vector<Tensor>> outputs;
  // HLO's name for each result's dtype, since DType lacks a few.
  std::vector<std::string> output_dtypes;
  // Of the mean device: its arithmetic, and the share of its peak rate that this is.
  int64_t flops = 0;
  double utilization = 0;
  // The same for only the products that the model needs: none that is recomputed or masked.
  int64_t model_flops = 0;
  double mfu = 0;
  // Of the device with the least room left.
  HloMemory memory;
  std::vector<HloCollective> collectives;
  std::vector<HloShapeOnlyOp> shape_only_ops;
  // Whether the two options have anything to change.
  bool is_widened = false;
  bool has_synchronous_collectives = false;
  // Unset where the module ran as it was compiled.
  std::optional<HloRetargeting> retargeting;
  // Idle devices, devices of another kind than the compiler's, large all-gathers and replicated
  // arrays, and branches that were guessed.
  std::vector<std::string> warnings;
  // Keys for HloOptions::op_costs. While there are any, the times are only lower bounds.
  std::vector<std::string> uncosted_ops;
};

// Throws BadInput, with the line, for a malformed instruction.
absl::StatusOr<HloResult> RunHlo(Cluster& cluster, const HloModule& module,
                                 const HloOptions& options = {});

}  // namespace podsim
