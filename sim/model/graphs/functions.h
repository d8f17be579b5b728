// Functions as graphs, and the ops that call them.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/model/graph.h"
#include "podsim/sim/model/op_table.h"

namespace podsim {

// A graph whose first nodes are the args. It has no functions of its own.
struct FunctionGraph {
  Graph graph;
  int args = 0;
  // As inputs are written.
  std::vector<std::string> results;
};

absl::StatusOr<FunctionGraph> InstantiateFunction(const FunctionDef& function, const Graph& library,
                                                  const OpTable& ops);

struct Callees {
  enum class Kind : uint8_t { kNone, kCall, kBranch, kLoop };
  static Callees Of(const Graph& graph, int node, const Graph& library);

  // A branch's first input picks a function, and is no arg.
  int first_arg() const { return kind == Kind::kBranch ? 1 : 0; }

  Kind kind = Kind::kNone;
  // The one; the branches, the true one first; or the condition and the body.
  std::vector<std::string> functions;
};

}  // namespace podsim
