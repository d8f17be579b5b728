// A backend that is a process. It is started when first asked, and again after each failure.
#pragma once

#include "podsim/sim/scenario/validation/validation.h"
#include "podsim/tools/cli/suite/child_process.h"
#include "podsim/tools/cli/suite/flags.h"

namespace podsim {

struct BackendCommand {
  // Throws BadInput for one of podsim's own backends that is not set up.
  BackendCommand(const BackendFlags& flags, const Console& console);

  std::string name;
  std::vector<std::string> arguments;
  ChildProcess::Seconds timeout;
};

// Throws BadInput.
ValidationRules RulesOf(const BackendFlags& flags);

class BackendProcess final : public Respondent {
 public:
  explicit BackendProcess(BackendCommand command) : command_(std::move(command)) {}

  absl::StatusOr<std::string> Ask(const std::string& question, size_t most_bytes) override;
  std::string Restart() override;
  // Ends it. An error says that it printed more than its replies, which may then have slipped.
  absl::Status Finish();
  std::string name() const override { return command_.name; }

 private:
  BackendCommand command_;
  std::optional<ChildProcess> process_;
  bool has_replied_ = false;
  int timeouts_ = 0;
};

}  // namespace podsim
