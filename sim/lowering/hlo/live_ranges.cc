// One walk over the nodes in order: a write opens a range, and each read extends it. Pairs of
// ranges that must share an address are noted on the way, and joined into buffers at the end.

#include "podsim/sim/lowering/hlo/live_ranges.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "podsim/sim/base/support/disjoint_sets.h"
#include "podsim/sim/lowering/hlo/footprint.h"
#include "podsim/sim/lowering/hlo/in_place.h"

namespace podsim {
namespace {

class RangeFinder {
 public:
  explicit RangeFinder(const Dataflow& flow) : flow_(flow) {
    found_.range_of.assign(flow.values.size(), -1);
  }

  LiveRanges Run() && {
    for (const int parameter : flow_.parameters) Define(parameter);
    Walk(flow_.main);
    ++now_;
    found_.end = now_;
    Use(flow_.main.results);

    DisjointSets buffers(found_.ranges.size());
    for (const auto& [one, other] : aliases_) buffers.Join(one, other);
    for (int number = 0; number < std::ssize(found_.ranges); ++number) {
      LiveRange& range = found_.ranges[number];
      range.buffer = buffers.Find(number);
      std::erase_if(range.can_overwrite,
                    [&](int operand) { return found_.ranges[operand].last != range.first; });
    }
    return std::move(found_);
  }

 private:
  int Define(int value) {
    const auto number = static_cast<int>(found_.ranges.size());
    found_.ranges.push_back({.value = value, .first = now_, .last = now_});
    found_.range_of[value] = number;
    return number;
  }

  // What no node writes, such as the context of an asynchronous op, has no range.
  void Use(const std::vector<int>& values) {
    for (const int value : values) {
      const int range = found_.range_of[value];
      if (range >= 0) found_.ranges[range].last = now_;
    }
  }

  void MustAlias(int range, int value) {
    if (found_.range_of[value] >= 0) aliases_.emplace_back(range, found_.range_of[value]);
  }

  void Walk(const FlowRegion& region) {
    for (const FlowNode& node : region.nodes) {
      ++now_;
      Use(node.inputs);
      const bool is_kernel = node.is_op_or_fusion();
      if (is_kernel) found_.kernels.emplace_back(&node, now_);
      if (node.kind == FlowNode::Kind::kLoop) {
        WalkLoop(node);
      } else if (node.kind == FlowNode::Kind::kBranch) {
        WalkBranch(node);
      } else if (is_kernel && IsAlias(flow_, node)) {
        found_.range_of[node.outputs[0]] = found_.range_of[node.inputs[0]];
      } else {
        for (const int output : node.outputs) DefineOutput(node, output);
      }
    }
  }

  void DefineOutput(const FlowNode& node, int output) {
    const int number = Define(output);
    LiveRange& range = found_.ranges[number];
    const std::optional<int> updated = UpdatedInput(node, output);
    for (const int input : node.inputs) {
      const int operand = found_.range_of[input];
      if (operand < 0) continue;
      range.operands.push_back(operand);
      if (DenseBytes(flow_.values[input]) != DenseBytes(flow_.values[output])) continue;
      const bool is_stated = std::ranges::count(node.in_place, std::pair(output, input)) > 0;
      if (is_stated || (input == updated && IsScheduled())) MustAlias(number, input);
      if (is_stated || input == updated || CanOverwrite(flow_, node, input, output))
        range.can_overwrite.push_back(operand);
    }
  }

  // Only then has the compiler copied what an update in place would destroy too early.
  bool IsScheduled() const { return flow_.module->header.Find("is_scheduled") == "true"; }

  // What a loop carries stays in one buffer, which is free in the body between the last use of one
  // turn's value and the writing of the next.
  void WalkLoop(const FlowNode& loop) {
    for (size_t i = 0; i < loop.outputs.size(); ++i)
      MustAlias(Define(loop.outputs[i]), loop.inputs[i]);
    Walk(loop.regions[0]);
    ++now_;
    Use(loop.regions[0].results);
    const FlowRegion& body = loop.regions[1];
    Walk(body);
    ++now_;
    Use(body.results);
    for (size_t i = 0; i < loop.outputs.size(); ++i)
      MustAlias(found_.range_of[loop.outputs[i]], body.results[i]);
    for (size_t i = 0; i < loop.outputs.size(); ++i) {
      // One that the body passes through unchanged is a single array from before the loop to after
      // it.
      if (body.results[i] == loop.outputs[i]) continue;
      const int in_body = found_.range_of[loop.outputs[i]];
      aliases_.emplace_back(Define(loop.outputs[i]), in_body);
    }
  }

  // Each branch writes its results straight into the conditional's.
  void WalkBranch(const FlowNode& branch) {
    for (const FlowRegion& region : branch.regions) {
      Walk(region);
      ++now_;
      Use(region.results);
    }
    ++now_;
    Use(branch.inputs);
    for (size_t i = 0; i < branch.outputs.size(); ++i) {
      const int number = Define(branch.outputs[i]);
      for (const FlowRegion& region : branch.regions) MustAlias(number, region.results[i]);
    }
  }

  const Dataflow& flow_;
  LiveRanges found_;
  std::vector<std::pair<int, int>> aliases_;
  int now_ = 0;
};

}  // namespace

LiveRanges FindLiveRanges(const Dataflow& flow) { return RangeFinder(flow).Run(); }

}  // namespace podsim
