// Compares answers with those of an earlier --json run.
#pragma once

#include "podsim/sim/base/json/json.h"
#include "podsim/tools/reports/report.h"

namespace podsim {

class Baseline {
 public:
  // The thresholds are in percent. Throws BadInput.
  Baseline(const std::string& path, double time_threshold, double memory_threshold);

  // Fails the case for each change.
  void Compare(CaseReport& report);
  // A run of which the baseline has no case fails, unless it is only one shard's.
  void Summarize(bool is_whole, Summary& summary) const;

 private:
  void CompareStep(Json before, Json now, StepResult& step) const;

  std::string path_;
  double time_threshold_;
  double memory_threshold_;
  struct Earlier {
    std::string file;
    // A list of what is compared of each answer.
    std::string answers;
    int64_t seeds = 0;
    int64_t longest_ns = 0;
  };

  // By name, and in reverse order.
  std::map<std::string, std::vector<Earlier>> cases_;
  int64_t unmatched_ = 0;
  int64_t compared_ = 0;
  int64_t added_ = 0;
};

}  // namespace podsim
