// Cuts a suite into pieces of work, and deals them to shards.
#pragma once

#include <mutex>

#include "podsim/sim/scenario/reading/scenario_stream.h"
#include "podsim/sim/scenario/running/sweep.h"
#include "podsim/tools/cli/suite/flags.h"

namespace podsim {

struct PlannedCase {
  // Empty for input that could not be read.
  std::optional<Scenario> scenario;
  std::string file;
  std::string bad_input;
  // Among all that were selected, in every shard.
  int64_t position = 0;
  // Those of this shard.
  std::optional<SeedRange> seeds;
  // Made by the first of its pieces to start.
  std::mutex mutex;
  std::shared_ptr<PlainRun> plain;
};

// A case, with some of its seeds. Where the cuts lie depends on no thread.
struct WorkPiece {
  std::shared_ptr<PlannedCase> of;
  SeedRange seeds;
  bool is_first = true;
  bool is_last = true;
};

class Plan {
 public:
  explicit Plan(const RunFlags& flags);

  // Both give those of the flags' shard, and nothing at the end.
  std::shared_ptr<PlannedCase> NextCase();
  std::optional<WorkPiece> NextPiece();
  // So far, in every shard.
  int64_t selected() const { return selected_; }

  struct Census {
    // By shard: how many cases it has a part in.
    std::vector<int64_t> lines;
    std::string suite;
  };
  // Reads the whole suite. Throws BadInput if it has no scenario, or cannot be read a second time.
  static Census TakeCensus(const RunFlags& flags, int shards);

 private:
  // In every shard.
  std::shared_ptr<PlannedCase> NextSelected();

  const RunFlags& flags_;
  ScenarioStream stream_;
  UnmatchedSelectors unmatched_;
  int64_t selected_ = 0;
  std::shared_ptr<PlannedCase> present_;
  uint64_t seeds_dealt_ = 0;
};

// False for a pipe.
bool CanReadTwice(const Selection& selection);

}  // namespace podsim
