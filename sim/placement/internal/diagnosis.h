// Traces a placement back to the nodes whose own demands caused it, for people.
#pragma once

#include <string>
#include <vector>

#include "podsim/sim/placement/internal/tie_graph.h"

namespace podsim {

// What chose a group's device among its candidates.
struct Decision {
  enum class Rule : uint8_t { kPreference, kMetadataInput, kIdentityInput, kConsumers };

  int device = -1;
  // The first of the group to be placed.
  int node = Graph::kNone;
  Rule rule = Rule::kPreference;
};

class Diagnosis {
 public:
  Diagnosis(Colocation& groups, ConstraintTable& table);

  absl::Status NoKernel(int node) const;
  // For the tie that could not be made. It is the last of the ties.
  absl::Status NamesClash(const Tie& tie, bool of_pins);
  absl::Status NoCommonKernel(const Tie& tie);
  absl::Status NoCandidate(int node);

  std::string Explain(int node, const Decision& decision);
  std::string Overridden(int node, int device);
  std::string Skipped(const Tie& tie) const;

 private:
  std::string Name(int node) const;
  const DeviceName& RequestOf(int node) const { return table_.name(groups_.of_node(node).request); }
  const Constraint& GroupConstraint(int node) { return groups_.of_group(groups_.GroupOf(node)); }
  std::string Asks(int node) const;
  std::string Runs(int node) const;
  // A few members whose requests together give every field of the group's.
  std::vector<int> Requesters(int node);
  // The fewest of `members`, the earlier first, that leave none of `types` with a kernel.
  std::vector<int> RuleOut(const std::vector<int>& members, const std::vector<int>& types) const;
  std::string ChainsFrom(const std::vector<int>& starts, const std::vector<int>& culprits) const;
  std::string DescribeRule(const Decision& decision, const Candidates& candidates) const;

  Colocation& groups_;
  ConstraintTable& table_;
  const Graph& graph_;
  const Topology& topology_;
  TieGraph ties_;
};

}  // namespace podsim
