// The `podsim` program. Each command returns its exit status, or throws BadInput.
#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "podsim/sim/scenario/scenario.h"

namespace podsim {

inline constexpr int kExitPassed = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitBadInput = 2;

struct Console {
  std::istream& in;
  std::ostream& out;
  std::ostream& err;
};

struct RunFlags {
  std::vector<std::string> paths;
  std::optional<std::string> filter;
  // 0 is one for each core.
  int jobs = 0;
  bool json = false;
  std::optional<std::string> trace_file;
  ScenarioOptions options;
};

// `arguments` leave out the program's name. Throws nothing.
int RunProgram(std::vector<std::string> arguments, const Console& console);

int RunCommand(RunFlags flags, const Console& console);
int ServeCommand(const Console& console);
int TopologyCommand(const std::string& topology, bool json, const Console& console);

// Writes `"answers":[...]`.
void PrintAnswers(const ScenarioResult& result, std::ostream& out);

}  // namespace podsim
