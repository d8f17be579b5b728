// One run of an nccl-tests program, whether it was printed as a table or as JSON.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/runtime/calibration.h"
#include "podsim/sim/runtime/collective_spec.h"

namespace podsim {

struct NcclProgram {
  std::string_view name;
  // Empty for a test whose timings cannot be used, and then `why_unused` says why.
  std::optional<CollectiveOp> op;
  std::string_view why_unused;
};

// The test that the name of a program or a file speaks of, or null.
const NcclProgram* NcclProgramIn(std::string_view path);

// What the output says.
struct NcclRun {
  // A row with less has no time at all.
  static constexpr double kLeastMicroseconds = 1e-3;

  struct Rank {
    std::string host;
    int device = 0;
  };
  // Out of place.
  struct Row {
    FilePosition place;
    int64_t bytes = 0;
    double microseconds = 0;
    // In GB/s.
    double algorithm_bandwidth = 0;
    double bus_bandwidth = 0;
    // A rank, or negative where the row has none.
    int64_t root = -1;
  };

  const NcclProgram* program = nullptr;
  // By number. A paste may leave some out.
  std::map<int64_t, Rank> ranks;
  // As the driver names it.
  std::string gpu;
  std::vector<Row> rows;

  // These tell one collective's rows from another's, where the program is not named.
  bool reduces = false;

  std::optional<bool> is_all_to_all;
};

// What it means.
struct NcclTable {
  FilePosition place;
  CollectiveOp op = CollectiveOp::kAllReduce;
  // Both are empty if the output lists no ranks.
  std::string gpu;
  // For each host, the numbers of the GPUs that took part.
  std::vector<std::vector<int>> hosts;
  // How many ranks the bandwidths allow, since the ratio of the two depends on their number.
  int64_t least_ranks = 1;
  int64_t most_ranks = INT64_MAX;
  // By the position of their root among the GPUs of `hosts`. It is 0 for an op without one.
  std::map<int64_t, std::vector<TimingSeries::Row>> rows_by_root;
};

// Refuses a rank of any group but the first.
void RequireOneGroup(int64_t group, const FilePosition& place);

// `op` replaces what the run suggests. Empty for a run without rows, or one that is passed over.
// Guesses go into `notes`. Throws BadInput.
std::optional<NcclTable> TableOfRun(const NcclRun& run, std::optional<CollectiveOp> op,
                                    std::vector<std::string>& notes);

}  // namespace podsim
