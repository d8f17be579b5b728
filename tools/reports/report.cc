#include "podsim/tools/reports/report.h"

#include <numeric>

#include "podsim/sim/base/support/text.h"
#include "podsim/tools/reports/escape.h"

namespace podsim {

int64_t Summary::total() const { return std::accumulate(counts.begin(), counts.end(), int64_t{0}); }

std::string Summary::ToString() const {
  std::string text =
      Cat(count(Standing::kPassed), " passed, ", count(Standing::kFailed), " failed");
  for (const auto& [number, what] :
       {std::pair(count(Standing::kExpectedFailure), " failed as expected"),
        {count(Standing::kUnsupported), " unsupported"},
        {updated, " updated"},
        {count(Standing::kBadInput), " with bad input"}}) {
    if (number > 0) Append(text, ", ", number, what);
  }
  return text;
}

std::string ReplayCommand(const CaseReport& report, const std::string& program) {
  if (report.replay.empty()) return "";
  return Cat(ShellWords({program}), " ", ShellWords(report.ReplayArguments()));
}

}  // namespace podsim
