// The costs that a user gives to nodes, and the nodes that lack one and need it.

#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/kernels/cost.h"
#include "podsim/sim/model/graphs/attrs.h"

namespace podsim {

class StatedCosts {
 public:
  // `costs` must outlive this.
  explicit StatedCosts(const OpCosts& costs) : costs_(costs) {}

  // The run's cost for that name, or else the node's own, or else the run's for its op.
  absl::StatusOr<std::optional<KernelCost>> Find(const std::string& name, std::string_view op,
                                                 const NodeAttrs& attrs);
  void NoteUncosted(const std::string& name) { uncosted_.insert(name); }

  // Refuses a key that no Find has matched.
  absl::Status CheckAllMatched() const;
  // Sorted.
  std::vector<std::string> uncosted() const { return {uncosted_.begin(), uncosted_.end()}; }

 private:
  absl::StatusOr<std::optional<KernelCost>> Match(const std::string& key);

  const OpCosts& costs_;
  std::set<std::string> matched_;
  std::set<std::string> uncosted_;
};

}  // namespace podsim
