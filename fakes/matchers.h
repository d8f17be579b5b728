// Matchers for both frameworks. Each also takes a StatusOr of its subject, and they combine with
// &&, || and !.
//
//   EXPECT_THAT(cluster.Run(Train), FailsWith(Reason::kDeviceLost, OnDevices(3)));
//   REQUIRE_THAT(cluster, HasNoLiveBuffers());
#pragma once

#include <map>
#include <string>
#include <vector>

#include "podsim/fakes/fake_cluster.h"
#include "podsim/fakes/matcher.h"
#include "podsim/sim/placement/placer.h"
#include "podsim/sim/sharding/sharding.h"
#include "podsim/sim/tpu/assign_cores.h"

namespace podsim {

// Statuses.
Matcher<absl::Status> Succeeds();
Matcher<absl::Status> FailsWith(Reason reason);
inline Matcher<absl::Status> FailsWith(Reason reason, const Matcher<absl::Status>& also) {
  return FailsWith(reason) && also;
}
// Exactly these ids are blamed.
Matcher<absl::Status> OnDevices(std::vector<int> ids);
template <std::integral... Ids>
Matcher<absl::Status> OnDevices(Ids... ids) {
  return OnDevices(std::vector<int>{ids...});
}
Matcher<absl::Status> Mentions(std::string text);

// Tensors. A NaN matches a NaN.
Matcher<Tensor> IsTensor(Tensor expected, double abs = 0, double rel = 0);
Matcher<Tensor> HoldsValues(std::vector<double> values, double abs = 0, double rel = 0);

// Clusters.
Matcher<FakeCluster> HasNoLiveBuffers();
Matcher<FakeCluster> HasNoHazards();
// Of every device.
Matcher<FakeCluster> HasPeakMemoryAtMost(int64_t bytes);
// Virtual time so far.
Matcher<FakeCluster> TookAtMost(Duration time);
Matcher<FakeCluster> TookAtLeast(Duration time);

// Traces, from cluster.cluster().trace(). Ops go by name, and each matcher needs one of each name.
using Trace = std::vector<TraceEvent>;
Matcher<Trace> RanOp(std::string name, int times);
// On each device, the nth `first` ends before the nth `second` starts.
Matcher<Trace> RunsBefore(const std::string& first, const std::string& second);
// On some device, the two run at once.
Matcher<Trace> Overlaps(const std::string& first, const std::string& second);

// The rest judge any planner's result, and not only podsim's.

// From each node to a device's full name.
using NodeDevices = std::map<std::string, std::string>;
absl::StatusOr<NodeDevices> PlaceByName(const Graph& graph, const Topology& topology,
                                        const PlaceOptions& options = {});
// `device` may be partial.
Matcher<NodeDevices> Places(const std::string& node, const std::string& device);
Matcher<NodeDevices> Colocates(const std::vector<std::string>& nodes);

Matcher<Tiles> HasTile(int device, Shape offset, Shape shape);
// Every element is in some tile, and no tile reaches outside.
Matcher<Tiles> CoversTensor(const Shape& shape);
// They are what XLA's text gives.
Matcher<Tiles> AreTilesOf(const std::string& sharding, const Shape& shape);

// Replicas are of one size, cores are distinct TPUs, and each has its own host's CPU.
Matcher<CoreAssignment> IsLegalAssignment(const Topology& topology);
Matcher<CoreAssignment> AssignsCore(const Topology& topology, int replica, int core,
                                    const DeviceRef& device);

// Of ids in order. In a ring the last is beside the first.
Matcher<std::vector<int>> HasNeighboursWithin(int hops, const Topology& topology,
                                              bool is_ring = true);

// So that a failure prints its subject.
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);
std::ostream& operator<<(std::ostream& out, const Tile& tile);
std::ostream& operator<<(std::ostream& out, const TraceEvent& event);
std::ostream& operator<<(std::ostream& out, const CoreAssignment& assignment);
std::ostream& operator<<(std::ostream& out, const FakeCluster& cluster);

}  // namespace podsim
