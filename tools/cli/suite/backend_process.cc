#include "podsim/tools/cli/suite/backend_process.h"

#include "podsim/sim/base/io/files.h"

namespace podsim {
namespace {

// Beside the program in a build folder, and under its prefix once installed.
std::string FindStartScript(const Console& console) {
  const std::filesystem::path folder = std::filesystem::path(console.program_path).parent_path();
  for (const char* place : {"backends/start", PODSIM_BACKENDS_FROM_PROGRAM "/start"}) {
    if (Exists(folder / place)) return std::filesystem::weakly_canonical(folder / place).string();
  }
  throw BadInput(
      Cat("podsim's own backends are not installed beside ", Quoted(console.program_path)));
}

}  // namespace

BackendCommand::BackendCommand(const BackendFlags& flags, const Console& console)
    : name(flags.command.value()),
      arguments{"/bin/sh", "-c", name},
      timeout(flags.timeout.value_or(30)) {
  if (Trim(name).empty()) throw BadInput("--backend: give tensorflow, jax or a command line");
  if (name != "tensorflow" && name != "jax") return;
  arguments = {FindStartScript(console), name};
  // They take long to start on a cold machine, and time their own steps out sooner than this.
  timeout = ChildProcess::Seconds(flags.timeout.value_or(600));
  ChildProcess check({arguments[0], name, "--check"});
  check.Stop(ChildProcess::Seconds(60));
  if (!check.succeeded())
    throw BadInput(Cat("the backend ", name, " cannot start:", check.ErrorTail()));
}

ValidationRules RulesOf(const BackendFlags& flags) {
  CheckScope(flags.scope);
  ValidationRules rules{.scope = flags.scope};
  if (flags.time_band) rules.time_band = *flags.time_band / 100;
  if (flags.known_file) rules.known = std::make_shared<KnownDifferences>(*flags.known_file);
  return rules;
}

absl::StatusOr<std::string> BackendProcess::Ask(const std::string& question, size_t most_bytes) {
  constexpr int kMostSilentStarts = 3;
  if (!has_replied_ && timeouts_ == kMostSilentStarts)
    return absl::AbortedError(
        "the backend was not asked: it has never replied, and has timed out three times");
  if (!process_) process_.emplace(command_.arguments);
  std::string line;
  std::string problem;
  switch (process_->Exchange(question + '\n', command_.timeout, most_bytes, line)) {
    case ChildProcess::Event::kLine:
      has_replied_ = true;
      if (Trim(process_->unread()).empty()) return line;
      problem = Cat(
          "printed more than one line: ", JsonQuote(Shortened(line, 200)), "\n  and then: ",
          JsonQuote(Shortened(process_->unread().substr(0, process_->unread().find('\n')), 200)));
      break;
    case ChildProcess::Event::kEnded:
      process_->Stop(ChildProcess::Seconds(2));
      problem = Cat("crashed: it ", process_->DescribeEnd(), " before it replied");
      break;
    case ChildProcess::Event::kTimedOut:
      ++timeouts_;
      problem = Cat("passed its timeout: no reply in ", command_.timeout.count(),
                    " s. It must flush each line; --timeout gives it longer.");
      break;
    case ChildProcess::Event::kFlooded:
      problem =
          Cat("flooded its output: a line passed ", FormatBytes(static_cast<int64_t>(most_bytes)));
      break;
  }
  return absl::AbortedError(Cat("the backend ", problem, Restart()));
}

absl::Status BackendProcess::Finish() {
  if (!process_) return absl::OkStatus();
  process_->Stop(ChildProcess::Seconds(2));
  const std::string extra(Trim(process_->unread()));
  if (extra.empty()) return absl::OkStatus();
  return absl::AbortedError(
      Cat("the backend printed more lines than it was asked for, so its answers may be those of "
          "other scenarios: ",
          JsonQuote(Shortened(extra.substr(0, extra.find('\n')), 200)), Restart()));
}

std::string BackendProcess::Restart() {
  process_->Stop(ChildProcess::Seconds(0));
  const std::string tail = process_->ErrorTail();
  process_.reset();
  return tail.empty() ? "" : Cat("\n  the end of its standard error:", tail);
}

}  // namespace podsim
