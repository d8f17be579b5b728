#include "podsim/sim/lowering/hlo/loop_sinking.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

#include "podsim/sim/lowering/hlo/op_kinds.h"

namespace podsim {
namespace {

class Sinker {
 public:
  Sinker(Dataflow& flow, FlowRegion& region) : flow_(flow), region_(region) {}

  void Run() && {
    for (const FlowNode& node : region_.nodes) read_.insert(node.inputs.begin(), node.inputs.end());
    read_.insert(region_.results.begin(), region_.results.end());
    for (FlowNode& node : region_.nodes) {
      if (node.kind == FlowNode::Kind::kLoop) SinkInto(node);
      if (!Generates(node)) continue;
      int size = 1;
      for (const int input : node.inputs)
        size += generators_.contains(input) ? generators_[input].size : 0;
      if (size <= kMostOps) generators_[node.outputs[0]] = {&node, size};
    }
  }

 private:
  static constexpr int kMostOps = 64;

  struct Generator {
    const FlowNode* op = nullptr;
    // With the generators before it.
    int size = 0;
  };

  // Whether it makes an array from nothing or from a smaller one, with no arithmetic on floats.
  bool Generates(const FlowNode& op) const {
    if (op.kind != FlowNode::Kind::kOp || op.outputs.size() != 1 || op.given_cost) return false;
    if (IsOneOf(op, {"broadcast", "iota"})) return true;
    const bool is_logic = IsElementByElement(op) && !HoldsFloats(flow_.type(op.outputs[0]));
    if (!is_logic && !IsRelayout(op) && op.opcode != "select") return false;
    return std::ranges::all_of(op.inputs, [&](int input) { return generators_.contains(input); });
  }

  int NewValueLike(int value) {
    const FlowValue like = flow_.values[value];
    flow_.values.push_back(like);
    return static_cast<int>(flow_.values.size()) - 1;
  }

  // Returns the number that the value has in the body. What no generator makes is carried in.
  int CopyInto(FlowNode& loop, int value, std::vector<FlowNode>& ops, std::map<int, int>& copies) {
    if (copies.contains(value)) return copies[value];
    const int copy = NewValueLike(value);
    copies[value] = copy;
    if (!generators_.contains(value)) {
      loop.inputs.push_back(value);
      loop.outputs.push_back(copy);
      loop.regions[1].results.push_back(copy);
      return copy;
    }
    FlowNode op = *generators_[value].op;
    for (int& input : op.inputs) input = CopyInto(loop, input, ops, copies);
    op.outputs = {copy};
    ops.push_back(std::move(op));
    return copy;
  }

  void SinkInto(FlowNode& loop) {
    absl::flat_hash_set<int> tested(loop.regions[0].results.begin(), loop.regions[0].results.end());
    for (const FlowNode& node : loop.regions[0].nodes)
      tested.insert(node.inputs.begin(), node.inputs.end());
    FlowRegion& body = loop.regions[1];
    std::vector<FlowNode> sunk;
    for (auto slot = std::ssize(loop.outputs) - 1; slot >= 0; --slot) {
      const int carried = loop.outputs[slot];
      const bool is_only_for_body =
          body.results[slot] == carried && !tested.contains(carried) && !read_.contains(carried);
      if (!is_only_for_body || !generators_.contains(loop.inputs[slot])) continue;
      std::map<int, int> copies;
      CopyInto(loop, loop.inputs[slot], sunk, copies);
      // The body goes on reading the same number, which the last of the copies now writes.
      sunk.back().outputs = {carried};
      for (std::vector<int>* values : {&loop.inputs, &loop.outputs, &body.results})
        values->erase(values->begin() + slot);
    }
    body.nodes.insert(body.nodes.begin(), sunk.begin(), sunk.end());
  }

  Dataflow& flow_;
  FlowRegion& region_;
  // By the value that each makes.
  absl::flat_hash_map<int, Generator> generators_;
  // By the region's nodes, or as its results.
  absl::flat_hash_set<int> read_;
};

}  // namespace

void SinkIntoLoops(Dataflow& flow) {
  ForEachRegion(flow.main, [&](FlowRegion& region) { Sinker(flow, region).Run(); });
}

}  // namespace podsim
