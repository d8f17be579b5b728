// A scenario as a backend gets it: without expectations and references, with the topology as a
// device list, with absolute paths, and with values in place of each "fill".
#pragma once

#include "podsim/sim/scenario/running/runner.h"
#include "podsim/sim/scenario/validate.h"

namespace podsim {

// One line, with the steps at these positions.
std::string WriteQuestion(const PlainRun& plain, const std::vector<size_t>& positions);
std::string WriteStepQuestion(const PlainRun& plain, const AskedStep& step);

// Throws BadInput for a step that does not exist.
void CheckScope(const BackendScope& scope);
// Empty if the step is within it.
std::string WhyOutside(const BackendScope& scope, const PlainRun& plain, const AskedStep& step);

// Those of graphs, collectives and programs.
std::vector<std::string> BuiltInOpNames();
// Throws BadInput for one that is not known. It would put every step out of scope.
void CheckOpNames(const std::vector<std::string>& ops, const std::vector<std::string>& known);

// The same for the ops and tensors within some JSON.
std::string WhyValuesAreOutside(const BackendScope& scope, Json within);

}  // namespace podsim
