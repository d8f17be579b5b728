#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/lowering/tf_interpreter/graph_trace.h"
#include "podsim/sim/lowering/tf_interpreter/node_runner.h"
#include "podsim/sim/replication/regions/expansion.h"
#include "podsim/sim/runtime/collective_spec.h"
#include "podsim/sim/runtime/simulation/deadlock.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// Where a graph's collective ops meet: by group key and instance key, or for CrossReplicaSum by
// region, node and group.
class GraphCollectives {
 public:
  using Done = std::function<absl::Status(const NodeResult&)>;

  GraphCollectives(GraphTrace& trace, const Topology& topology)
      : trace_(trace), topology_(topology) {}

  static bool Takes(std::string_view op);
  // `replica` is null outside a region. `done` is called once all members have come.
  absl::Status Arrive(const NodeRun& run, const Replica* replica, Done done);
  // Notes that a device is in a group, though its node may never run.
  void NoteMember(int64_t group_key, int device) { members_[group_key].insert(device); }
  // Those that some member has not come to.
  absl::StatusOr<std::vector<StalledOp>> StalledOps() const;

 private:
  struct Member {
    // The order of blocks.
    std::pair<int64_t, int64_t> rank;
    Step step;
    GraphValue input;
    std::string call;
    Done done;
  };
  struct Instance {
    CollectiveSpec spec;
    bool averages = false;
    int64_t size = 0;
    std::optional<int64_t> group_key;
    std::vector<Member> members;
  };

  // What one node says of the collective that it joins.
  struct Arrival {
    std::string key;
    Instance terms;  // Its replica, or else its device.
    int who = 0;
    std::pair<int64_t, int64_t> rank;
  };

  static absl::StatusOr<Arrival> ReadCrossReplicaSum(const NodeRun& run, const Replica* replica);
  absl::StatusOr<Arrival> ReadCollective(const NodeRun& run);
  absl::StatusOr<Arrival> ReadNcclAllReduce(const NodeRun& run) const;
  absl::StatusOr<Arrival> ReadArrival(const NodeRun& run, const Replica* replica);
  absl::Status Join(const std::string& key, const Instance& terms, Member member);
  absl::Status CheckAgreement(const Instance& instance) const;
  absl::Status Run(Instance instance);
  // On the members' whole tensors, or on the tiles that one core of each holds. It gives each
  // member's result.
  absl::StatusOr<std::vector<Piece>> RunOn(const Instance& instance, std::optional<size_t> core);

  GraphTrace& trace_;
  const Topology& topology_;
  std::map<std::string, Instance> open_;
  std::map<int64_t, std::set<int>> members_;
  // By key and member: how many times it has come, which tells the turns of a loop apart.
  std::map<std::pair<std::string, int>, int> turns_;
};

}  // namespace podsim
