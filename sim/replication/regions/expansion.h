// Replaces each region of a graph with plain nodes. Those of replica r are named
// "region/replica_r/node", and the region's own name becomes a NoOp that follows them all.

#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/graph.h"
#include "podsim/sim/replication/regions/region.h"
#include "podsim/sim/replication/replication.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

struct ExpandOptions {
  enum class Form : uint8_t {
    // Every region as if it were not for TPUs, to check its dtypes.
    kToCheck,
    // A TPU region as TensorFlow rewrites it, with a TPUExecute for each logical core.
    kToPlace,
    // The same with the body in place of the TPUExecutes, and XlaSharding for splitting.
    kToRun,
  };

  Form form = Form::kToRun;
  TpuOptions tpu;
  // A region that gets the TPU rewrite whatever it has, and TensorFlow's own default assignment.
  std::string chosen;
};

// One replica of a region.
struct Replica {
  std::string region;
  int number = 0;
  int count = 1;
  // The devices of its logical cores, for a TPU region.
  std::vector<int> cores;
};

struct Expansion {
  static constexpr int kOutside = -1;
  struct Origin {
    // Into `replicas`.
    int replica = kOutside;
    // Whether it runs on the replica's cores, wherever the placer would put it.
    bool is_on_cores = false;
    // The one logical core that it asks for.
    std::optional<int> core;
  };

  Graph graph;
  // By node.
  std::vector<Origin> origins;
  std::vector<Replica> replicas;
  // What a region's output is now called, by node and output.
  std::map<std::pair<std::string, int>, std::string> renamed;
  TpuRewrite chosen;
  std::vector<std::string> warnings;
};

absl::StatusOr<Expansion> Expand(const Graph& written, const Topology& topology,
                                 const ExpandOptions& options);

// Gathers the nodes of an expansion.
class ExpansionBuilder {
 public:
  ExpansionBuilder(const Region& region, Expansion& expansion, std::vector<NodeDef>& nodes)
      : region_(region), expansion_(expansion), nodes_(nodes) {}

  // Later nodes belong to this replica.
  void BeginReplica(int number, std::vector<int> cores = {});
  std::string Own(std::string_view name) const {
    return Cat(region_.name(), "/replica_", number_, "/", name);
  }
  // A copy of the body's node with its own name, and inputs that `rename` has turned.
  NodeDef Copy(int position, const std::function<std::string(const std::string&)>& rename) const;
  void Add(NodeDef node, bool is_on_cores = false, std::optional<int> core = std::nullopt);
  // Makes the node follow the replica's last one that was kept in order.
  void KeepInOrder(NodeDef& node);
  // The replica's output: `node`, which gets its name here, and follows all that was kept in order.
  void AddOutput(int output, NodeDef node);
  // Makes the region's NoOp follow that node too.
  void EndWith(std::string_view node) { ends_.push_back(Cat("^", node)); }
  void Finish();

 private:
  const Region& region_;
  Expansion& expansion_;
  std::vector<NodeDef>& nodes_;
  int number_ = 0;
  bool is_in_replica_ = false;
  std::string last_in_order_;
  std::vector<std::string> ends_;
};

// The same tensor or control edge, of a node with another name.
std::string Renamed(const std::string& input, std::string_view name);

}  // namespace podsim
