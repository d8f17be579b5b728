#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "podsim/sim/kernels/cost.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/lowering/run_graph.h"
#include "podsim/sim/lowering/tf_interpreter/graph_trace.h"
#include "podsim/sim/replication/regions/region.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// Adds XLA's compiles to a trace. Each is paid once for each signature.
class GraphCompiles {
 public:
  GraphCompiles(GraphTrace& trace, const Topology& topology, const CompileOptions& options)
      : trace_(trace), topology_(topology), options_(options) {}

  // These two make the step follow its compile, and change the cost of its kernel. `instance` tells
  // apart the turns of loops.
  void InCluster(int cluster, int instance, const Tensors& inputs, Step& step,
                 std::optional<KernelCost>& cost);
  void OnDemand(std::string_view op, const Tensors& inputs, Step& step,
                std::optional<KernelCost>& cost);
  // Whether the device runs nothing but XLA's programs, or the run compiles every op for it.
  bool CompilesEveryOp(int device) const;
  // Of a TPU region with that many ops.
  int Region(const Step& step, int64_t ops);

  // Gives each compile of a new signature its time.
  std::vector<GraphCompile> Finish();

 private:
  struct Pending {
    GraphCompile compile;
    int op = 0;
    int64_t ops = 0;
    uint64_t signature = 0;
    bool has_launched = false;
  };

  size_t Begin(std::string name, const Step& step, std::string_view type);
  void Note(size_t pending, const Tensors& inputs, Step& step, std::optional<KernelCost>& cost);

  GraphTrace& trace_;
  const Topology& topology_;
  const CompileOptions& options_;
  std::vector<Pending> pending_;
  std::map<std::pair<int, int>, size_t> clusters_;
};

}  // namespace podsim
