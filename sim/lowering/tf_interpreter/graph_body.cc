#include "podsim/sim/lowering/tf_interpreter/graph_body.h"

#include <numeric>

namespace podsim {

// It marks what is needed by a search back from `wanted`, and counts each node's uses on the way. A
// counting sort then lays the uses out by producer: `starts_` first holds where each node's uses
// end, and has moved to where they start once all are in place.
GraphBody::GraphBody(const CheckedGraph& checked, std::vector<int> wanted,
                     const std::function<bool(int, int)>& is_fed,
                     const std::function<int(int)>& companion)
    : checked_(checked),
      is_needed_(graph().size()),
      positions_(graph().size()),
      starts_(graph().size() + 1),
      kernels_(graph().op_count()) {
  while (!wanted.empty()) {
    const int node = wanted.back();
    wanted.pop_back();
    if (node < 0 || is_needed_[node]) continue;
    is_needed_[node] = true;
    wanted.push_back(companion(node));
    for (const Graph::Input input : graph().inputs(node)) {
      ++starts_[checked.producer(input)];
      if (!is_fed(checked.producer(input), input.output)) wanted.push_back(checked.producer(input));
    }
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  uses_.resize(starts_.back());
  std::vector<bool> has_kernel(graph().op_count());
  for (int position = 0; position < graph().size(); ++position) {
    const int node = checked.order()[position];
    positions_[node] = position;
    if (!is_needed_[node]) continue;
    int number = 0;
    for (const Graph::Input input : graph().inputs(node)) {
      size_t& start = starts_[checked.producer(input)];
      --start;
      uses_[start] = {node, number, input.output};
      ++number;
    }
    if (has_kernel[graph().op_number(node)]) continue;
    has_kernel[graph().op_number(node)] = true;
    // A declared op that has one of TensorFlow's names may take anything.
    if (checked.signature(node).op->has_signature)
      kernels_[graph().op_number(node)] = FindTfKernel(graph().op(node));
  }
}

}  // namespace podsim
