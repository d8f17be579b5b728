// Says who waits for whom, when nothing more can happen.
#pragma once

#include <string>
#include <vector>

#include "podsim/sim/engine/core/engine.h"

namespace podsim {

// A collective or a message that cannot start. Devices are indices.
struct StalledOp {
  // Each with what it is doing.
  std::vector<std::pair<int, std::string>> waiting;
  std::vector<int> missing;
};

// Blames the devices on a cycle of waiting, or else those that never arrive. `more` are further
// lines for the report.
absl::Status ReportDeadlock(Engine& engine, const std::vector<StalledOp>& stalled_ops,
                            const std::vector<std::string>& more = {});

// Indented lines, of which those past the first few are only counted.
std::string SomeLines(const std::vector<std::string>& lines);

}  // namespace podsim
