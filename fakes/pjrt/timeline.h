// The work of a pod in virtual time. The host's own code takes no time, and runs ahead of the
// devices as it does on a real machine. The clock moves only when the host waits.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/engine/fault.h"
#include "podsim/sim/lowering/hlo/timed_module.h"
#include "podsim/sim/runtime/cluster.h"

namespace podsim::pjrt {

struct CopyTotals {
  int64_t count = 0;
  int64_t bytes = 0;
};

// For one thread at a time.
class Timeline {
 public:
  // The cluster's devices have no limit on memory, which is a MemoryLedger's job.
  Timeline(const Topology& topology, const ClusterOptions& options);

  Cluster& cluster() { return cluster_; }
  absl::Status Inject(const Fault& fault);

  // Gives a milestone for each position.
  absl::StatusOr<std::vector<Milestone>> Launch(std::shared_ptr<const TimedModule> module,
                                                std::vector<TimedShare> shares);
  absl::StatusOr<Milestone> Copy(const TimedCopy& copy);
  // Waits for an array, and copies it to the host. A host reads the shards of an array all at once,
  // so it waits for the copy itself only before it does something other than reading.
  absl::Status Read(const Milestone& array, int64_t bytes);
  absl::Status Sleep(Duration time);
  // Waits for all work.
  void Drain();

  // The first failure of any work that has ended.
  const absl::Status& failure() const { return failure_; }
  const std::vector<Fault>& faults() const { return faults_; }
  // By index, and summed over the launches that have ended well.
  const std::vector<DeviceUsage>& usage() const { return usage_; }
  // By TimedCopy::Route.
  const std::array<CopyTotals, 3>& copies() const { return copy_totals_; }

 private:
  struct Running {
    std::shared_ptr<const TimedModule> module;
    TimedLaunch launch;
  };

  absl::StatusOr<Milestone> StartCopy(const TimedCopy& copy);
  void FinishReads();
  // These take the work that has ended off their queues, and wait until at most so much is left.
  void RetireLaunches(size_t most_left);
  void RetireCopies(size_t most_left);

  Cluster cluster_;
  std::vector<Fault> faults_;
  std::deque<Running> launches_;
  std::deque<Milestone> copies_;
  std::vector<Milestone> reads_;
  absl::Status failure_;
  std::vector<DeviceUsage> usage_;
  std::array<CopyTotals, 3> copy_totals_{};
};

}  // namespace podsim::pjrt
