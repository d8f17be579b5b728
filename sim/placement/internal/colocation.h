// Joins the nodes that must share a device into groups.
#pragma once

#include <vector>

#include "podsim/sim/model/graphs/checked_graph.h"
#include "podsim/sim/placement/passes/constraints.h"
#include "podsim/sim/placement/passes/op_traits.h"

namespace podsim {

// Why two nodes must share a device.
struct Tie {
  enum class Kind : uint8_t { kResource, kRef, kDataset, kLabel };

  Kind kind;
  // The consumer, or the node that mentions the label.
  int node;
  // The producer, or the first node that mentioned the label.
  int other;
  // The consumer's input, or the label.
  int detail;
};

class Colocation {
 public:
  Colocation(const CheckedGraph& graph, ConstraintTable& table);

  absl::Status Run();

  const CheckedGraph& graph() const { return graph_; }
  const OpTraits& traits(int node) const { return traits_[graph_.graph().op_number(node)]; }
  // A member that stands for the group.
  int GroupOf(int node);
  const Constraint& of_group(int group) const { return groups_[group]; }
  // What the node demands by itself.
  const Constraint& of_node(int node) const { return own_[node]; }
  bool is_host_only(int node) const { return is_host_only_[node]; }
  const std::vector<Tie>& ties() const { return ties_; }
  // Those that soft placement gave up.
  const std::vector<Tie>& skipped() const { return skipped_; }

 private:
  enum class Clash : uint8_t { kNone, kPins, kRequests, kKernels };

  absl::Status StartGroups();
  absl::Status JoinAlongInputs(int node, bool back_edges);
  absl::Status JoinAlongEdge(const Tie& tie);
  void KeepHostOnlyVariantsOnCpu();
  absl::Status JoinByLabels();
  Clash Join(int first, int second);
  absl::Status Conflict(Clash clash, const Tie& tie);

  const CheckedGraph& graph_;
  ConstraintTable& table_;
  std::vector<OpTraits> traits_;
  std::vector<Constraint> own_;
  std::vector<Constraint> groups_;
  std::vector<int> parent_;
  std::vector<uint8_t> rank_;
  std::vector<bool> is_host_only_;
  std::vector<Tie> ties_;
  std::vector<Tie> skipped_;
};

// One output and no data input.
inline bool IsSource(const Signature& signature) {
  return signature.inputs.empty() && signature.outputs.size() == 1;
}

}  // namespace podsim
