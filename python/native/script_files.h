// The trace and the page of a script's run.
#pragma once

#include <string>

#include "podsim/sim/scenario/steps/step_trace.h"

namespace podsim::python {

struct ScriptRun {
  std::string name;
  // JSON, and the same for people.
  std::string answer;
  std::string summary;
  // Empty if it passed.
  std::string failure;
  StepTrace trace;
};

// Each throws BadInput if its file cannot be written.
void WriteScriptTrace(const std::string& path, ScriptRun run);
void WriteScriptPage(const std::string& path, ScriptRun run);

}  // namespace podsim::python
