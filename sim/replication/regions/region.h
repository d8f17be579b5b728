#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/device_name.h"
#include "podsim/sim/model/graph.h"
#include "podsim/sim/model/graphs/checked_graph.h"
#include "podsim/sim/topology/hardware/gpu_host.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// A Replicate whose lists have the right lengths, and whose body has no dangling input or cycle.
// The graph must outlive it.
class Region {
 public:
  // What a name stands for in the body.
  struct Source {
    enum class Kind : uint8_t { kBody, kArg, kOuter };
    Kind kind = Kind::kOuter;
    // Among the body or the args.
    int position = 0;
  };

  static absl::StatusOr<Region> Check(const Graph& graph, int node, const Topology& topology);

  const Graph& graph() const { return *graph_; }
  std::string_view name() const { return graph_->name(node_); }
  const ReplicatedRegion& def() const { return *graph_->region(node_); }
  NodeDef node() const { return graph_->Def(node_); }
  int replicas() const { return def().replicas; }
  const std::vector<NodeDef>& body() const { return def().body; }
  // Topological, with ties in list order.
  const std::vector<int>& order() const { return order_; }

  // Of "a", "a:1" or "^a".
  Source SourceOf(std::string_view input) const;
  const std::string& ArgOf(int arg, int replica) const;
  bool IsStateful(size_t position) const { return is_stateful_[position]; }
  bool IsForTpu() const;
  bool HasSwitch() const { return has_switch_; }
  // The entry of the node's virtual device, or else its own request.
  DeviceRef DeviceOf(const NodeDef& node, int replica) const;
  // Null unless the region declares it.
  const std::vector<DeviceRef>* FindVirtual(std::string_view name) const;
  // By position: whether the node is the same in every replica. TensorFlow takes a stateful op to
  // be so too, and the Shape of an arg. It hoists the nodes that share a `_hoisted_with`, which
  // were one op in MLIR, all together or not at all.
  std::vector<bool> Invariants(bool as_tensorflow) const;

  template <typename... Pieces>
  absl::Status Invalid(const Pieces&... pieces) const {
    return Refuse(Reason::kInvalidRegion, "the region ", Quoted(name()), " ", pieces...);
  }

 private:
  Region(const Graph& graph, int node) : graph_(&graph), node_(node) {}
  absl::Status CheckLists() const;
  absl::Status Sort();
  bool DependsOnReplica(const NodeDef& node) const;
  bool HasShapeOfArg(const std::string& input) const;

  const Graph* graph_;
  int node_;
  absl::flat_hash_map<std::string, Source> sources_;
  std::vector<int> order_;
  std::vector<bool> is_stateful_;
  bool has_switch_ = false;
};

// The text of a node's request, or empty for an id.
std::string_view RequestOf(const NodeDef& node);

}  // namespace podsim
