#pragma once

#include <functional>
#include <vector>

#include "absl/types/span.h"

#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/model/graph.h"
#include "podsim/sim/model/graphs/checked_graph.h"

namespace podsim {

// A checked graph, or a function's, made ready to run: who takes what, and what is needed.
class GraphBody {
 public:
  struct Use {
    int node;
    // Among the consumer's inputs, and the producer's outputs.
    int input;
    int output;
  };

  // It keeps what `wanted` depend on. `is_fed(node, output)` cuts an edge, and `companion(node)`
  // names another node that must run if this one does, or -1.
  GraphBody(const CheckedGraph& checked, std::vector<int> wanted,
            const std::function<bool(int, int)>& is_fed, const std::function<int(int)>& companion);

  const CheckedGraph& checked() const { return checked_; }
  const Graph& graph() const { return checked_.graph(); }
  bool is_needed(int node) const { return is_needed_[node]; }
  int position(int node) const { return positions_[node]; }
  absl::Span<const Use> UsesOf(int node) const {
    return absl::MakeConstSpan(uses_).subspan(starts_[node], starts_[node + 1] - starts_[node]);
  }
  const TfKernel* kernel(int node) const { return kernels_[graph().op_number(node)]; }

 private:
  const CheckedGraph& checked_;
  std::vector<bool> is_needed_;
  std::vector<int> positions_;
  std::vector<size_t> starts_;
  std::vector<Use> uses_;
  std::vector<const TfKernel*> kernels_;
};

}  // namespace podsim
