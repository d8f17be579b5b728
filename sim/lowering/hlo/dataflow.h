// An HLO module without its tuples and calls: nodes that read and write numbered arrays. Each
// array is written in one place, but for those that a loop carries.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/types/span.h"

#include "podsim/sim/hlo/syntax/participants.h"
#include "podsim/sim/hlo/syntax/syntax.h"
#include "podsim/sim/kernels/cost.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/runtime/collective_spec.h"
#include "podsim/sim/sharding/device_mesh.h"

namespace podsim {

struct FlowValue {
  // Its element type is the one that is timed and sized.
  const HloArray& stored() const { return narrow != nullptr ? *narrow : *type; }

  const HloArray* type = nullptr;
  // Null for the device's position.
  const HloInstruction* origin = nullptr;
  // The rest says how an accelerator would keep an array of a laptop's module. It changes time and
  // memory, and never a value.
  // An array of the narrower element type that this one stands for, or null.
  const HloArray* narrow = nullptr;
  // Only one element in this many is kept.
  int64_t shrinkage = 1;
  // It never leaves the kernels that work on it.
  bool is_unstored = false;
};

using ValueFunction = std::function<Tensors(const Tensors&)>;

struct Primitive {
  // Null where podsim cannot compute the values.
  ValueFunction apply;
  double flops = 0;
  // In place of the size of the operands and results.
  std::optional<int64_t> bytes;
  // A matrix product, a convolution or a kernel that states its cost.
  bool is_heavy = false;
  // It names other bytes, or was done before the run.
  bool is_free = false;
  // It may do far more work than moving its bytes, and podsim cannot tell how much.
  bool is_uncosted = false;
  // It is a kernel that also moves data between devices, along paths that the module does not show.
  bool communicates = false;
  // Unset is element-wise. A product's precision is that of its operands' declared types.
  std::optional<KernelShape> shape;
  // The op names its algorithm, so narrower operands do not change its precision.
  bool has_fixed_precision = false;
  // The share of a heavy op's flops that the model needs, as against recomputation and masked work.
  double model_share = 1;
  // It is a later part of a kernel that another op has launched.
  bool skips_launch = false;
};

// What a collective, a send or a recv does.
struct Exchange {
  CollectiveSpec spec;
  // Positions. A permute and a message have their pairs.
  DeviceGroups groups;
  int channel = 0;
  // From the operands to the one flat tensor that is moved, and from that to the results. Null
  // where podsim cannot compute the values.
  ValueFunction pack;
  ValueFunction unpack;
  // Whether `unpack` gets the operands too, after the flat tensor.
  bool unpack_takes_operands = false;
  // In place of the size of the node's arrays.
  std::optional<int64_t> bytes;
};

// What a kernel moves over the link between its device and the host's memory.
struct HostTransfer {
  int64_t bytes = 0;
  bool is_to_host = false;
};

struct FlowRegion;

struct FlowNode {
  enum class Kind : uint8_t {
    kOp,
    // One kernel, whose region reads the node's inputs and writes its outputs.
    kFusion,
    kCollective,
    kSend,
    kReceive,
    // For the exchanges with its handle, or for all if it has none.
    kWait,
    // The outputs are what it carries, and the inputs their first values. The regions are the
    // condition, and the body with the next values.
    kLoop,
    // The first input picks a region, whose results become the outputs.
    kBranch,
  };

  bool is_op_or_fusion() const { return kind == Kind::kOp || kind == Kind::kFusion; }

  bool is_control_flow() const { return kind == Kind::kLoop || kind == Kind::kBranch; }

  Kind kind = Kind::kOp;
  const HloInstruction* hlo = nullptr;
  // Without any "-start".
  std::string_view opcode;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<FlowRegion> regions;
  Primitive primitive;
  std::shared_ptr<const Exchange> exchange;
  // Of an asynchronous exchange or kernel, and its wait; otherwise 0.
  int handle = 0;
  // Outputs that the compiler has put in an input's buffer, each with that input.
  std::vector<std::pair<int, int>> in_place;
  // What the user says that this kernel costs.
  std::optional<KernelCost> given_cost;
  // Of a loop, where the compiler has worked it out.
  std::optional<int64_t> trip_count;
  // Of a kernel that is offloaded to the host's CPU.
  bool runs_on_host = false;
  std::optional<HostTransfer> host_transfer;
};

struct FlowRegion {
  std::vector<FlowNode> nodes;
  std::vector<int> results;
};

struct Dataflow {
  // A hidden s32 input.
  static constexpr int kPosition = 0;

  const HloArray& type(int value) const { return *values[value].type; }

  int NewHandle() {
    ++handles;
    return handles;
  }

  const HloSyntax* module = nullptr;
  HloDevices devices;
  std::vector<FlowValue> values;
  // The arrays of the entry's parameters, in order.
  std::vector<int> parameters;
  // By number.
  std::vector<const HloInstruction*> parameter_ops;
  FlowRegion main;
  int handles = 0;
  // Whether a TPU's module is on devices that have its on-chip memories.
  bool uses_on_chip_memory = false;
};

// Checks each instruction, and throws BadInput for a malformed one. `offered_devices` is as in
// HloDevices::Of.
Dataflow Flatten(const HloSyntax& module, int offered_devices);

// An op is a fusion of itself.
inline absl::Span<const FlowNode> OpsOf(const FlowNode& node) {
  return node.kind == FlowNode::Kind::kFusion ? absl::MakeConstSpan(node.regions[0].nodes)
                                              : absl::MakeConstSpan(&node, 1);
}

// Calls `visit` on each node, and then on those of its regions.
template <typename Region, typename Visitor>
void ForEachNode(Region& region, const Visitor& visit) {
  for (auto& node : region.nodes) {
    visit(node);
    for (auto& inner : node.regions) ForEachNode(inner, visit);
  }
}

// Calls `visit` on the region, and then on those of its loops and branches.
template <typename Visitor>
void ForEachRegion(FlowRegion& region, const Visitor& visit) {
  visit(region);
  for (FlowNode& node : region.nodes) {
    if (!node.is_control_flow()) continue;
    for (FlowRegion& inner : node.regions) ForEachRegion(inner, visit);
  }
}

}  // namespace podsim
