// Products, loops and branches are taken in their own order, and any other node waits until one of
// them needs it. But a node that frees as many bytes as it takes runs as soon as it can.

#include "podsim/sim/lowering/hlo/memory_order.h"

#include <algorithm>
#include <cstdint>
#include <ranges>
#include <set>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/lowering/hlo/footprint.h"
#include "podsim/sim/lowering/hlo/in_place.h"
#include "podsim/sim/lowering/hlo/kernel_costs.h"

namespace podsim {
namespace {

class MemoryScheduler {
 public:
  MemoryScheduler(const Dataflow& flow, FlowRegion& region)
      : flow_(flow),
        region_(region),
        nodes_(std::exchange(region.nodes, {})),
        states_(nodes_.size()) {
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      for (const int input : std::set(nodes_[i].inputs.begin(), nodes_[i].inputs.end())) {
        const auto array = arrays_.find(input);
        if (array == arrays_.end()) continue;
        array->second.readers.push_back(i);
        ++array->second.reads_left;
        states_[i].operands.push_back(input);
        ++states_[i].operands_missing;
      }
      for (const int output : nodes_[i].outputs) arrays_[output].maker = i;
    }
    for (const int result : region.results) {
      if (arrays_.contains(result)) ++arrays_[result].reads_left;
    }
  }

  void Run() && {
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      if (IsHeavy(nodes_[i]) || nodes_[i].is_control_flow()) PlaceWithOperands(i);
    }
    for (int i = 0; i < std::ssize(nodes_); ++i) PlaceWithOperands(i);
    PODSIM_CHECK(order_.size() == nodes_.size());
    for (const int i : order_) region_.nodes.push_back(std::move(nodes_[i]));
  }

 private:
  // One that the region makes.
  struct Array {
    int maker = 0;
    std::vector<int> readers;
    int reads_left = 0;
  };

  struct State {
    // Those that the region makes, each once.
    std::vector<int> operands;
    int operands_missing = 0;
    bool is_placed = false;
  };

  int64_t BytesOfArray(int value) const {
    return IsInDeviceMemory(flow_, value) ? DenseBytes(flow_.values[value]) : 0;
  }

  bool SavesMemory(int i) const {
    const FlowNode& node = nodes_[i];
    int64_t taken = 0;
    for (const int output : node.outputs) {
      if (!UpdatedInput(node, output)) taken = SaturatingAdd(taken, BytesOfArray(output));
    }
    int64_t freed = 0;
    for (const int operand : states_[i].operands) {
      if (arrays_.at(operand).reads_left == 1) freed = SaturatingAdd(freed, BytesOfArray(operand));
    }
    return freed >= taken;
  }

  void PlaceWithOperands(int target) {
    std::vector<int> wanted = {target};
    while (!wanted.empty()) {
      const int next = wanted.back();
      if (states_[next].is_placed || states_[next].operands_missing == 0) {
        wanted.pop_back();
        if (!states_[next].is_placed) PlaceWithFollowers(next);
        continue;
      }
      for (const int operand : std::views::reverse(states_[next].operands))
        wanted.push_back(arrays_[operand].maker);
    }
  }

  void PlaceWithFollowers(int first) {
    std::set<int> candidates;
    Place(first, candidates);
    while (!candidates.empty()) {
      const int next = candidates.extract(candidates.begin()).value();
      const bool is_ready = !states_[next].is_placed && states_[next].operands_missing == 0;
      if (is_ready && !nodes_[next].is_control_flow() && SavesMemory(next)) Place(next, candidates);
    }
  }

  // `candidates` gets the nodes that are now nearer to running, or the last to read an array.
  void Place(int i, std::set<int>& candidates) {
    states_[i].is_placed = true;
    order_.push_back(i);
    for (const int operand : states_[i].operands) {
      Array& array = arrays_[operand];
      --array.reads_left;
      if (array.reads_left == 1) candidates.insert(array.readers.begin(), array.readers.end());
    }
    for (const int output : nodes_[i].outputs) {
      for (const int reader : arrays_[output].readers) {
        --states_[reader].operands_missing;
        candidates.insert(reader);
      }
    }
  }

  const Dataflow& flow_;
  FlowRegion& region_;
  std::vector<FlowNode> nodes_;
  std::vector<State> states_;
  absl::flat_hash_map<int, Array> arrays_;
  std::vector<int> order_;
};

}  // namespace

void OrderForMemory(Dataflow& flow) {
  ForEachRegion(flow.main, [&](FlowRegion& region) {
    // Messages and waits depend on an order that their arrays do not show.
    const auto is_bound = [](const FlowNode& node) {
      return node.handle != 0 || node.kind == FlowNode::Kind::kWait;
    };
    if (std::ranges::none_of(region.nodes, is_bound)) MemoryScheduler(flow, region).Run();
  });
}

}  // namespace podsim
