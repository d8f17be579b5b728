#include "podsim/sim/lowering/hlo/retarget.h"

#include "podsim/sim/lowering/hlo/fusion.h"
#include "podsim/sim/lowering/hlo/grouped_convolutions.h"
#include "podsim/sim/lowering/hlo/loop_sinking.h"
#include "podsim/sim/lowering/hlo/memory_order.h"
#include "podsim/sim/lowering/hlo/op_kinds.h"
#include "podsim/sim/lowering/hlo/plain_attention.h"
#include "podsim/sim/lowering/hlo/ragged_products.h"
#include "podsim/sim/lowering/hlo/random_bits.h"
#include "podsim/sim/lowering/hlo/reduce_scatters.h"
#include "podsim/sim/lowering/hlo/widening.h"

namespace podsim {
namespace {

// A compiler that has scheduled a module has also fused it. This one is written by hand, and means
// each op as a kernel.
bool StatesItsKernels(const Dataflow& flow) {
  bool has_fusion = false;
  ForEachNode(flow.main,
              [&](const FlowNode& node) { has_fusion |= node.kind == FlowNode::Kind::kFusion; });
  return !has_fusion && flow.module->header.Find("is_scheduled") == "true";
}

// A conversion is part of loading or storing an element.
void DropFlopsOfConversions(Dataflow& flow) {
  ForEachNode(flow.main, [](FlowNode& node) {
    if (IsCast(node)) node.primitive.flops = 0;
  });
}

}  // namespace

HloRetargeting Retarget(Dataflow& flow, const DeviceSpec& device, const HloOptions& options) {
  const bool states_its_kernels = StatesItsKernels(flow);
  Unfuse(flow);
  if (!states_its_kernels) SinkIntoLoops(flow);
  if (options.undo_widening.value_or(true)) UndoWidening(flow);
  DropFlopsOfConversions(flow);
  UnstoreRandomBits(flow);
  RestoreGroupedConvolutions(flow);

  HloRetargeting found;
  found.ragged_products = RestoreRaggedProducts(flow);
  found.reduce_scatters = RestoreReduceScatters(flow);
  found.attention = RecogniseAttention(flow, options.attention);
  if (states_its_kernels) return found;

  Fuse(flow, /*fuses_into_products=*/device.type() == "TPU");
  OrderForMemory(flow);
  return found;
}

}  // namespace podsim
