#include "podsim/sim/lowering/tf_interpreter/graph_compiles.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/random.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/placement/clustering.h"

namespace podsim {

size_t GraphCompiles::Begin(std::string name, const Step& step, std::string_view type) {
  const std::vector<std::string>& types = options_.device_api;
  const bool uses_api = std::any_of(types.begin(), types.end(), [&](const std::string& other) {
    return EqualsIgnoringCase(other, type);
  });
  const std::string_view target = CompileDeviceType(type);
  const int op =
      trace_.Mark({Cat("compile ", name, " for ", target, uses_api ? " through PJRT" : ""),
                   step.device, step.after});
  pending_.push_back({{std::move(name), step.device, std::string(target), uses_api}, op});
  return pending_.size() - 1;
}

void GraphCompiles::Note(size_t pending, const Tensors& inputs, Step& step,
                         std::optional<KernelCost>& cost) {
  Pending& own = pending_[pending];
  ++own.ops;
  for (const Tensor& input : inputs) own.signature = Mix(own.signature, input.TypeString());
  step.after.push_back(own.op);
  if (!cost || cost->time) return;
  // A compiled program is launched once, and not op by op.
  const bool is_first = !own.has_launched;
  own.has_launched = true;
  // But on a GPU, XLA fuses no product with another: each stays a kernel of its own.
  const bool is_product = cost->shape && cost->shape->family == KernelFamily::kProduct;
  const bool stays_a_kernel = is_product && own.compile.compile_device_type == "XLA_GPU_JIT";
  cost->skips_launch = !is_first && !stays_a_kernel;
  if (is_first && own.compile.uses_device_api) {
    step.after.push_back(
        trace_.Mark({Cat("PJRT call of ", own.compile.name), step.device, step.after}));
    trace_.ops.back().cost = TraceCost(KernelCost{.time = options_.device_api_overhead});
  }
}

void GraphCompiles::InCluster(int cluster, int instance, const Tensors& inputs, Step& step,
                              std::optional<KernelCost>& cost) {
  const auto [entry, is_new] = clusters_.try_emplace({cluster, instance});
  if (is_new)
    entry->second = Begin(Cat("cluster_", cluster), step, topology_.device(step.device).type());
  Note(entry->second, inputs, step, cost);
}

bool GraphCompiles::CompilesEveryOp(int device) const {
  const std::string& type = topology_.device(device).type();
  const bool has_only_xla = type == "TPU" || type.starts_with("XLA_");
  return (options_.on_demand || has_only_xla) && !CompileDeviceType(type).empty();
}

void GraphCompiles::OnDemand(std::string_view op, const Tensors& inputs, Step& step,
                             std::optional<KernelCost>& cost) {
  if (!cost || !CompilesEveryOp(step.device)) return;
  Note(Begin(std::string(op), step, topology_.device(step.device).type()), inputs, step, cost);
}

int GraphCompiles::Region(const Step& step, int64_t ops) {
  Pending& pending = pending_[Begin(step.name.substr(0, step.name.rfind('/')), step, "TPU")];
  pending.ops = ops;
  return pending.op;
}

std::vector<GraphCompile> GraphCompiles::Finish() {
  std::vector<GraphCompile> compiles;
  std::set<std::tuple<std::string, int, uint64_t>> seen;
  for (Pending& pending : pending_) {
    const bool is_new =
        seen.emplace(pending.compile.name, pending.compile.device, pending.signature).second;
    if (!is_new) continue;
    pending.compile.time = Duration(SaturatingAdd(
        options_.time.count(), SaturatingMultiply(options_.time_per_op.count(), pending.ops)));
    trace_.ops[pending.op].cost = TraceCost(KernelCost{.time = pending.compile.time});
    compiles.push_back(pending.compile);
  }
  return compiles;
}

}  // namespace podsim
