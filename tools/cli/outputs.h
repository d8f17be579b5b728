// Keeps a command's output files from replacing anything else.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace podsim {

enum class OutputKind : uint8_t {
  kTrace,
  kHtml,
  kJunit,
  kSvg,
  kShrunkScenario,
  kFittedTopology,
  kScriptReport,
  kSavedScenario
};

// The files of one command.
class CommandFiles {
 public:
  // A file, a folder of scenarios, or a topology's name or JSON.
  void AddInput(const std::optional<std::string>& input);
  void AddInputs(const std::vector<std::string>& inputs);
  void AddOutput(std::string_view flag, const std::optional<std::string>& path, OutputKind kind);

  // Throws BadInput unless each output is new, empty, or an earlier output of its own kind, and is
  // neither an input nor another output.
  void Check() const;

 private:
  struct Output {
    std::string flag;
    std::string path;
    OutputKind kind;
  };

  // Empty if there is none.
  std::string ObjectionTo(const Output& output) const;

  std::vector<std::string> inputs_;
  std::vector<Output> outputs_;
};

// Adds "written_by" to a JSON object, with a checksum of the rest. A scenario or topology counts as
// podsim's output only while that holds, so one that the user has since edited is never replaced.
std::string Stamped(std::string_view object, OutputKind kind);

}  // namespace podsim
