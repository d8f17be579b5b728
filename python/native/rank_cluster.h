// The cluster of a distributed job, through all its attempts.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "podsim/fakes/ranks/rank_job.h"

namespace podsim::python {

class RankCluster {
 public:
  // `settings` are JSON. Throws BadInput.
  explicit RankCluster(const std::string& settings);

  Cluster& cluster() { return *cluster_; }
  // The attempt before it must have been abandoned. `ids` are the ranks' devices.
  ranks::RankJob& NewAttempt(const std::vector<int>& ids, bool keeps_history);
  // A refusal for the first fault that should have fired and has not.
  absl::Status CheckFaultsFired() const;
  // With the keys of a `run`, for the ranks that have been live. `peaks` are their bytes, by rank.
  std::string ReportJson(const std::map<int, int64_t>& peaks) const;
  // The costliest calls, for people.
  std::string CallTable() const;

 private:
  std::vector<Fault> faults_;
  ranks::JobTotals totals_;
  // The cluster may hold events of theirs, so it goes first.
  std::vector<std::unique_ptr<ranks::RankJob>> attempts_;
  std::unique_ptr<Cluster> cluster_;
};

}  // namespace podsim::python
