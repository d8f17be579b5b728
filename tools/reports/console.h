// All that the program sees of the world outside it, so that tests can stand in for it.
#pragma once

#include <atomic>
#include <iosfwd>
#include <map>
#include <string>

namespace podsim {

inline constexpr int kExitPassed = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitInterrupted = 130;

struct Console {
  // Empty if it is not set.
  std::string Variable(const std::string& name) const {
    const auto found = environment.find(name);
    return found == environment.end() ? "" : found->second;
  }

  std::istream& in;
  std::ostream& out;
  std::ostream& err;
  // As the user typed it, and where it lies.
  std::string program = "podsim";
  std::string program_path;
  std::map<std::string, std::string> environment;
  bool out_is_terminal = false;
  bool err_is_terminal = false;
  // Makes Ctrl-C, SIGTERM and a hang-up set a flag, and no longer end the program. Null in tests.
  const std::atomic<bool>& (*catch_interrupts)() = nullptr;
  // For podsim's own colours and progress bar, once `out` and `err` escape control characters.
  std::ostream* raw_out = &out;
  std::ostream* raw_err = &err;
};

}  // namespace podsim
