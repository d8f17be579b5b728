#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

#include "podsim/sim/model/graph.h"
#include "podsim/sim/model/graphs/signature.h"

namespace podsim {

// A graph that TensorFlow would import: its edges lead to nodes, its ops are known, its dtypes
// agree, and its only cycles are loops. The graph must outlive it.
class CheckedGraph {
 public:
  // `library` has the functions, if the graph itself does not.
  static absl::StatusOr<CheckedGraph> Check(const Graph& graph, const OpTable& ops,
                                            const Graph* library = nullptr);

  const Graph& graph() const { return *graph_; }
  // Topological, with ties in list order and back edges ignored.
  const std::vector<int>& order() const { return order_; }
  int producer(Graph::Input input) const { return graph_->node_labelled(input.label); }
  // Whether the input leads from a NextIteration to the Merge `node`.
  bool IsBackEdge(int node, Graph::Input input) const;

  const Signature& signature(int node) const { return signatures_[signature_numbers_[node]]; }
  // Nodes with one op and the same dtypes share a number.
  int signature_number(int node) const { return signature_numbers_[node]; }
  int signature_count() const { return static_cast<int>(signatures_.size()); }

  // "'name' (Op)"
  std::string Describe(int node) const;

 private:
  friend class GraphChecker;
  explicit CheckedGraph(const Graph& graph) : graph_(&graph) {}

  const Graph* graph_;
  std::vector<int> order_;
  std::vector<Signature> signatures_;
  std::vector<int> signature_numbers_;
};

}  // namespace podsim
