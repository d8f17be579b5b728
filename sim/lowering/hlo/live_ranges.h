// When each array of a module holds data, and which arrays must lie in one buffer. It follows XLA's
// HloLiveRange and HloAliasAnalysis. Time counts nodes, with a loop's body counted once.
#pragma once

#include <vector>

#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

// From an array's writing to its last use, both included.
struct LiveRange {
  int value = 0;
  int first = 0;
  int last = 0;
  // Shared by the ranges that must have one address.
  int buffer = 0;
  // The ranges that its kernel reads.
  std::vector<int> operands;
  // Those of them that end as this begins, and that the kernel can write over as it goes.
  std::vector<int> can_overwrite;
};

struct LiveRanges {
  // In order of `first`. A buffer has the number of one of its ranges.
  std::vector<LiveRange> ranges;
  // By value: the range that it is last in.
  std::vector<int> range_of;
  // Each op or fusion, and its time.
  std::vector<std::pair<const FlowNode*, int>> kernels;
  int end = 0;
};

// Results last to the end. A donated parameter and its result are not joined.
LiveRanges FindLiveRanges(const Dataflow& flow);

}  // namespace podsim
