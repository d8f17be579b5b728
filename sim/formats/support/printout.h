// What a real machine printed, while it is being imported.

#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/topology/machine_options.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// With Unix line ends and plain spaces, and without a byte order mark or terminal colours.
std::string PlainText(std::string_view text);
// The runs of characters between blanks.
std::vector<std::string_view> Words(std::string_view line);

class Printout {
 public:
  Printout(std::string file, std::string text, MachineOptions options)
      : file_(std::move(file)), text_(std::move(text)), options_(std::move(options)) {}

  const std::string& file() const { return file_; }
  const std::string& text() const { return text_; }
  const MachineOptions& options() const { return options_; }

  // Line 0 is the whole file.
  [[noreturn]] void Fail(int line, const std::string& problem) const {
    throw BadInput({file_, line}, problem);
  }
  int LineAt(size_t offset) const;
  // Refuses any other option that is set. `kind` is what the file has turned out to be.
  void TakesOnly(const std::vector<std::string_view>& options, std::string_view kind) const;
  // Notes a guess, once.
  void Assume(const std::string& sentence);
  // Notes that the file does not settle the model: see TopologySpec::possible_kinds. `stand_in`
  // names the model whose links are laid.
  void LeaveOpen(std::vector<std::string> possible_kinds, std::string_view stand_in);
  // The spec, with its name and the guesses.
  TopologySpec Finish(TopologySpec spec) const;

 private:
  std::string file_;
  std::string text_;
  MachineOptions options_;
  std::vector<std::string> assumptions_;
  std::vector<std::string> possible_kinds_;
};

}  // namespace podsim
