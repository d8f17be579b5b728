// The working parts of a Cluster.
#pragma once

#include <map>
#include <set>
#include <utility>

#include "podsim/sim/runtime/cluster.h"
#include "podsim/sim/runtime/collective.h"
#include "podsim/sim/runtime/device.h"
#include "podsim/sim/runtime/simulation/messages.h"
#include "podsim/sim/runtime/simulation/rank.h"
#include "podsim/sim/runtime/simulation/rendezvous.h"
#include "podsim/sim/runtime/simulation/scheduler.h"
#include "podsim/sim/runtime/simulation/watchers.h"

namespace podsim {

class Execution;

// One device's part of a launch.
struct DeviceTurn {
  Execution* execution = nullptr;
  Rank rank{};
};

struct Simulation {
  // Without an `order`, events go by the seed.
  Simulation(Topology topology, const ClusterOptions& chosen,
             std::unique_ptr<EventOrder> order = nullptr);

  // Keeps an object for the cluster's life, or until it is retired, since events and transfers that
  // are under way may point at it.
  void Keep(std::shared_ptr<void> object);
  // It may still be on the call stack, so it goes only at the next DropRetired.
  void Retire(void* object);
  void DropRetired();

  // How many times the device has died.
  int DeathsOf(int device) const;

  absl::Status Deadlock(const std::vector<std::string>& more = {});

  std::optional<BusiestLink> FindBusiestLink();

  ClusterOptions options;
  Engine engine;
  CollectiveRunner collectives;
  Rendezvous rendezvous;
  Messages messages;
  Scheduler scheduler{*this};
  // Told of the devices that died, came back or changed speed, before any op fails for it.
  Watchers<std::vector<int>> device_watchers;

  // By device index: the last launch that it has to run. Null if it has none.
  std::vector<DeviceTurn> last_launches;
  // Counts what every launch and stream does, so that a launch can tell whether the others have
  // stood still.
  int64_t activity = 0;
  // The errors of launches that no wait has returned yet.
  std::vector<absl::Status> unseen_failures;
  // By device index: the streams that copy to it and from it, and the bytes that its arrays take.
  std::map<std::pair<int, bool>, Stream> array_streams;
  absl::flat_hash_map<int, int64_t> array_bytes;
  // For the devices of one factory to keep what they have in common.
  std::shared_ptr<void> shared_by_devices;
  // By device.
  absl::flat_hash_map<int, std::function<void()>> device_watches;

 private:
  void DevicesChanged(const std::vector<int>& devices);

  std::set<int> dead_;
  absl::flat_hash_map<int, int> deaths_;
  std::map<void*, std::shared_ptr<void>> kept_;
  std::vector<std::shared_ptr<void>> retired_;
};

// RunCollective, for a caller that needs no devices.
absl::StatusOr<CollectiveResult> RunCollectiveIn(Simulation& simulation,
                                                 const CollectiveRequest& request);

}  // namespace podsim
