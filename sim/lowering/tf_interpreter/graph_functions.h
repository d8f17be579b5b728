// A graph's functions, each checked and placed when it is first called.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/lowering/tf_interpreter/graph_body.h"
#include "podsim/sim/model/graphs/functions.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

struct GraphFunction {
  FunctionGraph def;
  std::optional<CheckedGraph> checked;
  std::optional<GraphBody> body;
  // By the caller's device.
  std::map<int, std::vector<int>> placements;
  std::map<int, std::vector<int>> compiled_placements;
};

// What a call gives lives as long as the object.
class GraphFunctions {
 public:
  GraphFunctions(const Graph& library, Topology topology, bool soft_placement, int64_t most_ops);

  // It refuses early where calls multiply past `most_ops`.
  absl::StatusOr<const GraphFunction*> Called(const std::string& name);
  // Of a function that has been called. What asks for no device runs with the caller, where it can.
  absl::StatusOr<const std::vector<int>*> PlacementOf(const std::string& name, int caller_device);
  // The same for one that XLA compiles, which ignores every request.
  const std::vector<int>* CompiledPlacementOf(const std::string& name, int device);

 private:
  absl::Status CheckGrowth() const;
  absl::Status Prepare(const std::string& name, GraphFunction& function) const;
  // Those that a call is sure to take, as far as the functions that were called so far show.
  int64_t LeastOps(const std::string& name, std::map<std::string, int64_t>& known) const;

  const Graph& library_;
  Topology topology_;
  bool soft_placement_;
  int64_t most_ops_;
  int64_t calls_ = 0;
  std::map<std::string, GraphFunction> functions_;
};

}  // namespace podsim
