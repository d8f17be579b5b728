#include "podsim/tools/cli/suite/backend_process.h"

#include "podsim/sim/base/io/files.h"

namespace podsim {
namespace {

constexpr ChildProcess::Seconds kTimeToExit{2};
constexpr ChildProcess::Seconds kTimeToCheckInstallation{60};
constexpr double kUsualTimeoutSeconds = 30;
constexpr double kOwnBackendsTimeoutSeconds = 600;

std::string QuoteFirstLine(std::string_view text) {
  constexpr size_t kLongest = 200;
  return JsonQuote(Shortened(text.substr(0, text.find('\n')), kLongest));
}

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
      timeout(flags.timeout.value_or(kUsualTimeoutSeconds)) {
  if (Trim(name).empty())
    throw BadInput("--backend: give tensorflow, jax, pytorch or a command line");
  if (name != "tensorflow" && name != "jax" && name != "pytorch") return;
  arguments = {FindStartScript(console), name};
  // They take long to start on a cold machine, and time their own steps out sooner than this.
  timeout = ChildProcess::Seconds(flags.timeout.value_or(kOwnBackendsTimeoutSeconds));
  ChildProcess check({arguments[0], name, "--check"});
  check.Stop(kTimeToCheckInstallation);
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
    return BackendFailure("the backend was not asked",
                          "it has never replied, and has timed out three times");
  if (!process_) process_.emplace(command_.arguments);
  std::string line;
  std::string_view cause;
  std::string details;
  switch (process_->Exchange(question + '\n', command_.timeout, most_bytes, line)) {
    case ChildProcess::Event::kLine:
      has_replied_ = true;
      if (Trim(process_->unread()).empty()) return line;
      cause = "the backend printed more than one line";
      details = Cat(QuoteFirstLine(line), "\n  and then: ", QuoteFirstLine(process_->unread()));
      break;
    case ChildProcess::Event::kEnded:
      process_->Stop(kTimeToExit);
      cause = "the backend crashed";
      details = Cat("it ", process_->DescribeEnd(), " before it replied");
      break;
    case ChildProcess::Event::kTimedOut:
      ++timeouts_;
      cause = kBackendTimedOut;
      details = Cat("no reply in ", command_.timeout.count(),
                    " s. It must flush each line; --timeout gives it longer.");
      break;
    case ChildProcess::Event::kFlooded:
      cause = "the backend flooded its output";
      details = Cat("a line passed ", FormatBytes(static_cast<int64_t>(most_bytes)));
      break;
  }
  details += Restart();
  return BackendFailure(cause, details);
}

absl::Status BackendProcess::Finish() {
  if (!process_) return absl::OkStatus();
  process_->Stop(kTimeToExit);
  const std::string extra(Trim(process_->unread()));
  if (extra.empty()) return absl::OkStatus();
  const std::string error_output = Restart();
  return BackendFailure(
      "the backend printed more lines than it was asked for, so its answers may be those of other "
      "scenarios",
      Cat(QuoteFirstLine(extra), error_output));
}

std::string BackendProcess::Restart() {
  process_->Stop(ChildProcess::Seconds(0));
  const std::string tail = process_->ErrorTail();
  process_.reset();
  return tail.empty() ? "" : Cat("\n  the end of its standard error:", tail);
}

}  // namespace podsim
