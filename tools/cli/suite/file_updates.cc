#include "podsim/tools/cli/suite/file_updates.h"

#include <algorithm>

#include "podsim/sim/base/io/atomic_file.h"
#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/scenario/checking/update.h"

namespace podsim {

void FileUpdates::Take(const Scenario& scenario, CaseReport& report) {
  for (StepResult& step : report.result.steps) {
    if (step.edits.empty()) continue;
    if (IsReadOnly(scenario.file()) || IsGzipName(scenario.file())) {
      report.bad_input =
          Cat(scenario.file(), ": ", Quoted(scenario.name()), " is not updated: the file is ",
              IsGzipName(scenario.file()) ? "gzipped" : "read-only");
      return;
    }
    Update& update = updates_[scenario.file()];
    if (!report.is_updated) update.scenarios.push_back(scenario);
    report.is_updated = true;
    update.edits.insert(update.edits.end(), step.edits.begin(), step.edits.end());
    step.failures.clear();
    step.differences.clear();
  }
}

std::vector<std::string> FileUpdates::Write() {
  std::vector<std::string> complaints;
  for (auto& [file, update] : updates_) {
    try {
      const std::string contents = ReadFile(file);
      if (!std::ranges::all_of(update.scenarios,
                               [&](const Scenario& one) { return one.IsIn(contents); }))
        throw BadInput({.file = file}, "the file changed during the run, so it was not updated");
      WriteFileAtomically(file, ApplyEdits(contents, std::move(update.edits)));
    } catch (const BadInput& error) {
      complaints.emplace_back(error.what());
    }
  }
  updates_.clear();
  return complaints;
}

}  // namespace podsim
