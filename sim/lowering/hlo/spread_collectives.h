// A TPU's compiler spreads one asynchronous collective over several fusions that each repeat it: a
// start and a done, both marked by a custom call, and any number between them.
#pragma once

#include <set>
#include <string_view>
#include <vector>

#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

class SpreadCollectives {
 public:
  // Call it for each fusion, in order. It makes a start's collective asynchronous, a done's a wait,
  // and a repetition free. `computation` is the name of what the fusion calls.
  void Join(FlowNode& fusion, std::string_view computation, Dataflow& flow);

 private:
  struct Started {
    // The collective within the start.
    FlowNode collective;
    // What the start reads, and what it and each repetition so far write.
    std::set<int> values;
  };

  std::vector<Started> open_;
};

}  // namespace podsim
