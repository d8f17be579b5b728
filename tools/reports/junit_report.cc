// JUnit XML, as Jenkins and GitLab read it. Times are simulated ones, so that the bytes repeat.
#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_format.h"

#include "podsim/sim/base/io/atomic_file.h"
#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/support/random.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/tools/reports/escape.h"
#include "podsim/tools/reports/report.h"

namespace podsim {
namespace {

// Jenkins takes what stands before the last dot for a package.
std::string ClassNameOf(const std::string& file) {
  std::vector<std::string> parts;
  for (const std::filesystem::path& part :
       std::filesystem::path(file).replace_extension().relative_path()) {
    if (part == "." || part == "..") continue;
    parts.push_back(part.string());
    std::ranges::replace(parts.back(), '.', '_');
  }
  return parts.empty() ? "podsim" : Join(parts, ".");
}

double SimulatedSeconds(const ScenarioResult& result) {
  double nanoseconds = 0;
  for (const StepResult& step : result.steps) {
    const auto answer = JsonDocument::Parse(step.answer);
    const std::optional<Json> time = answer->root().Find("time_ns");
    if (time && time->is_number()) nanoseconds += time->AsDouble();
  }
  return nanoseconds / 1e9;
}

std::string XmlOutcome(std::string_view element, std::string_view message, std::string_view text) {
  // Parsers refuse an element of more than ten million bytes.
  constexpr size_t kLongest = 1 << 16;
  constexpr size_t kLongestHeadline = 300;
  return Cat("      <", element, " message=\"",
             EscapeXml(Shortened(message.substr(0, message.find('\n')), kLongestHeadline)), "\">",
             EscapeXml(Shortened(text, kLongest)), "</", element, ">\n");
}

class JunitReport final : public Report {
 public:
  JunitReport(const std::string& path, std::string program)
      : file_(path), program_(std::move(program)) {
    file_.Write(Head({}));
  }

  void Add(const CaseReport& report) override {
    const ScenarioResult& result = report.result;
    std::string body;
    const Standing standing = report.standing();
    if (standing == Standing::kBadInput)
      body = XmlOutcome("error", report.bad_input, report.bad_input);
    if (standing == Standing::kUnsupported)
      body = XmlOutcome("skipped", "no step was compared", "");
    if (standing == Standing::kExpectedFailure)
      body = XmlOutcome(
          "skipped",
          Cat("expected failure: ", result.expected_failure.value_or("a known difference")), "");
    if (standing == Standing::kFailed) {
      const std::string failures = result.Failures();
      const std::string replay = ReplayCommand(report, program_);
      body =
          XmlOutcome("failure", failures, Cat(failures, replay.empty() ? "" : "replay: ", replay));
    }
    if (result.sweep)
      Append(body, "      <system-out>", EscapeXml(DescribeSweep(*result.sweep)),
             "</system-out>\n");
    AddCase(report.name.empty() ? "(bad input)" : report.name, report.file,
            SimulatedSeconds(result), body);
  }

  void Finish(const Summary& summary) override {
    for (const std::string& problem : summary.problems)
      AddCase("(the whole run)", "", 0, XmlOutcome("error", problem, problem));
    file_.Write("  </testsuite>\n</testsuites>\n");
    file_.Overwrite(0, Head(summary));
    file_.Commit();
  }

 private:
  // Of one length, so that the counts can be filled in at the end.
  static std::string Head(const Summary& summary) {
    const auto problems = std::ssize(summary.problems);
    std::string counts = absl::StrFormat(
        R"(name="podsim" tests="%d" failures="%d" errors="%d")", summary.total() + problems,
        summary.count(Standing::kFailed), summary.count(Standing::kBadInput) + problems);
    std::string skipped = Cat(
        "skipped=\"",
        summary.count(Standing::kExpectedFailure) + summary.count(Standing::kUnsupported), "\"");
    constexpr size_t kCountsWidth = 90;
    constexpr size_t kSkippedWidth = 24;
    counts.resize(kCountsWidth, ' ');
    skipped.resize(kSkippedWidth, ' ');
    return Cat("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites ", counts,
               ">\n  <testsuite ", counts, skipped, ">\n");
  }

  // GitLab keeps only one of the cases that share a class and a name, so later ones are numbered.
  std::string UniqueName(const std::string& class_name, const std::string& name) {
    const uint64_t class_hash = Mix(Mix(0, class_name), class_name.size());
    std::string unique = name;
    while (!last_numbers_.try_emplace(Mix(class_hash, unique), 1).second) {
      int& number = last_numbers_[Mix(class_hash, name)];
      ++number;
      unique = Cat(name, " #", number);
    }
    return unique;
  }

  void AddCase(const std::string& name, const std::string& file, double seconds,
               const std::string& body) {
    const std::string class_name = EscapeXml(ClassNameOf(file));
    file_.Write(Cat("    <testcase classname=\"", class_name, "\" name=\"",
                    UniqueName(class_name, EscapeXml(name)), "\" file=\"", EscapeXml(file),
                    "\" time=\"", absl::StrFormat("%.6f", seconds),
                    body.empty() ? "\"/>\n" : Cat("\">\n", body, "    </testcase>\n")));
  }

  AtomicFile file_;
  std::string program_;
  // By the hash of each class and name that has been written.
  absl::flat_hash_map<uint64_t, int> last_numbers_;
};

}  // namespace

std::unique_ptr<Report> MakeJunitReport(const std::string& path, const std::string& program) {
  return std::make_unique<JunitReport>(path, program);
}

}  // namespace podsim
