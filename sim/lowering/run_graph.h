// Runs a TensorFlow graph on a cluster, as a Session does:
//
//   GraphResult result = *RunGraph(cluster, graph, {.feeds = {{"x", x}}, .fetch = {"loss"}});
//
// Regions are expanded first. Devices are indices into the topology.

#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/kernels/cost.h"
#include "podsim/sim/model/graph.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/placement/clustering.h"
#include "podsim/sim/placement/placer.h"
#include "podsim/sim/replication/replication.h"
#include "podsim/sim/runtime/cluster.h"
#include "podsim/sim/runtime/program.h"

namespace podsim {

// The three times are nominal: set them to what your compiler takes.
struct CompileOptions {
  bool auto_cluster = false;
  int min_size = AutoClusterOptions().min_size;
  bool cpu_global_jit = false;
  // Off, a node on an XLA_CPU or XLA_GPU is refused. On, all such nodes cluster.
  bool xla_devices = false;
  // Compiles each op that is in no cluster by itself, as always happens on a TPU outside a region.
  bool on_demand = false;
  // The device types whose programs go through the device API, PJRT.
  std::vector<std::string> device_api;
  Duration time = std::chrono::milliseconds(50);
  Duration time_per_op = std::chrono::milliseconds(1);
  Duration device_api_overhead = std::chrono::microseconds(2);
};

struct GraphRunOptions {
  // By tensor. A variable's feed is its first value.
  std::vector<std::pair<std::string, Tensor>> feeds;
  // Tensors, or "^node" to only run a node. Empty takes the file's results, or else runs every
  // node.
  std::vector<std::string> fetch;
  PlaceOptions place;
  TpuOptions tpu;
  CompileOptions compile;
  // Placeholders need no feeds and variables no initialisers, where their shapes are known.
  bool shape_only = false;
  // Refuses a run in which some node's values are not those of a run without shardings or a
  // network.
  bool check = false;
  // For constants that are filled at random.
  uint64_t seed = 0;
  // By a node's name as `uncosted_ops` gives it, or by its op. Each key must match something.
  OpCosts op_costs;
};

struct GraphCompile {
  // A cluster, a region or an op.
  std::string name;
  int device = 0;
  std::string compile_device_type;
  bool uses_device_api = false;
  Duration time{0};
};

// Two accesses, in the order that this run took them.
struct GraphRace {
  std::string variable;
  std::string first;
  std::string second;
};

struct PathStep {
  std::string node;
  // "compute", "transfer" or "collective".
  std::string kind;
  int device = 0;
  Duration start{0};
  Duration end{0};
};

// Nodes of one op whose values podsim cannot compute.
struct GraphShapeOnlyOp {
  std::string op;
  int count = 0;
  std::string first;
  std::string why;
};

struct GraphResult {
  // By fetch, less those that only run a node.
  std::vector<std::pair<std::string, Tensor>> outputs;
  // It has the devices with an id, and then any other that ran something.
  RunResult run;
  // Each step waited for the one before it.
  std::vector<PathStep> critical_path;
  std::vector<GraphRace> races;
  std::vector<GraphCompile> compiles;
  std::vector<GraphShapeOnlyOp> shape_only_ops;
  // The tensors whose values the check compared.
  int64_t checked = 0;
  std::vector<std::string> warnings;
  // Sorted: the nodes whose time podsim does not know. If there are any, times are lower bounds.
  std::vector<std::string> uncosted_ops;
  // The search for races was given up, so that there may be more.
  bool may_have_more_races = false;
};

// Throws BadInput for a damaged checkpoint.
absl::StatusOr<GraphResult> RunGraph(Cluster& cluster, const Graph& graph,
                                     const GraphRunOptions& options = {});

}  // namespace podsim
