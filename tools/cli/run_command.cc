#include <fnmatch.h>

#include <map>
#include <ostream>
#include <set>
#include <variant>

#include "absl/strings/str_replace.h"

#include "podsim/fakes/fake_device.h"
#include "podsim/sim/base/internal/files.h"
#include "podsim/sim/scenario/internal/update.h"
#include "podsim/tools/cli/commands.h"
#include "podsim/tools/cli/in_order.h"

namespace podsim {
namespace {

// A result, or what was wrong with the input.
using Outcome = std::variant<ScenarioResult, std::string>;

bool IsSelected(const Scenario& scenario, const std::string& filter) {
  const auto selects = [&](const std::string& text) {
    return text.find(filter) != std::string::npos || fnmatch(filter.c_str(), text.c_str(), 0) == 0;
  };
  return selects(scenario.name()) ||
         std::any_of(scenario.tags().begin(), scenario.tags().end(), selects);
}

std::string Indented(std::string_view lines, std::string_view indent) {
  std::string text;
  for (const std::string_view line : Split(lines, '\n')) {
    if (!line.empty()) Append(text, indent, line, "\n");
  }
  return text;
}

class Suite {
 public:
  Suite(RunFlags flags, const Console& console) : flags_(std::move(flags)), console_(console) {
    flags_.options.devices = &FakeDevices();
    flags_.options.display = !flags_.json;
    flags_.options.trace = flags_.trace_file.has_value();
  }

  int Run() {
    for (const std::string& path : flags_.paths) Collect(path);
    if (scenarios_.empty() && bad_ == 0) {
      throw BadInput(Cat("found no scenario in ", Join(flags_.paths),
                         flags_.filter ? Cat(" that matches ", Quoted(*flags_.filter)) : ""));
    }
    const size_t jobs =
        flags_.jobs > 0 ? flags_.jobs : std::max(1U, std::thread::hardware_concurrency());
    MapInOrder(
        scenarios_.size(), jobs, [this](size_t i) { return Attempt(scenarios_[i]); },
        [this](size_t i, Outcome& outcome) { Report(scenarios_[i], outcome); });
    for (auto& [file, update] : updates_) Guarded([&] { Rewrite(file, update); });
    if (flags_.trace_file) {
      WriteFileAtomically(*flags_.trace_file, Cat("{\"traceEvents\":[", traces_, "]}\n"));
    }
    for (const std::string& node : flags_.options.explain) {
      if (!explained_.contains(node))
        Complain(Cat("--explain: no graph has a node ", Quoted(node)));
    }
    if (!flags_.json) {
      console_.out << passed_ << " passed, " << failed_ << " failed"
                   << (updated_ > 0 ? Cat(", ", updated_, " updated") : "")
                   << (bad_ > 0 ? Cat(", ", bad_, " with bad input") : "") << '\n';
    }
    if (bad_ > 0) return kExitBadInput;
    return failed_ > 0 ? kExitFailed : kExitPassed;
  }

 private:
  struct FileUpdate {
    std::vector<Scenario> scenarios;
    std::vector<TextEdit> edits;
  };

  void Complain(std::string_view problem) {
    ++bad_;
    console_.out.flush();
    console_.err << problem << '\n';
  }

  // Bad input in one file does not stop the others.
  template <typename Action>
  void Guarded(const Action& action) {
    try {
      action();
    } catch (const BadInput& error) {
      Complain(error.what());
    }
  }

  void Collect(const std::filesystem::path& path) {
    for (const std::filesystem::path& file : FindScenarioFiles(path)) {
      std::error_code unknown;
      const bool is_new = seen_.insert(std::filesystem::weakly_canonical(file, unknown)).second;
      // Edits to one file from two readings of it would collide.
      if (!is_new && flags_.options.update) continue;
      Guarded([&] {
        for (const Scenario& scenario :
             file == path ? Scenario::Load(file) : LoadIfScenarios(file)) {
          if (!flags_.filter || IsSelected(scenario, *flags_.filter))
            scenarios_.push_back(scenario);
        }
      });
    }
  }

  Outcome Attempt(const Scenario& scenario) const {
    try {
      return scenario.Run(flags_.options);
    } catch (const BadInput& error) {
      return error.what();
    } catch (const std::exception& error) {
      return Cat(scenario.file(), ": ", Quoted(scenario.name()), " stopped: ", error.what());
    }
  }

  void Report(const Scenario& scenario, Outcome& outcome) {
    auto* result = std::get_if<ScenarioResult>(&outcome);
    if (result == nullptr) {
      Complain(std::get<std::string>(outcome));
      return;
    }
    explained_.insert(result->explained.begin(), result->explained.end());
    bool is_updated = false;
    for (StepResult& step : result->steps) {
      AddTrace(scenario, step);
      if (step.edits.empty()) continue;
      FileUpdate& update = updates_[scenario.file()];
      update.scenarios.push_back(scenario);
      update.edits.insert(update.edits.end(), step.edits.begin(), step.edits.end());
      step.failures.clear();
      is_updated = true;
    }
    ++(result->passed() ? passed_ : failed_);
    updated_ += is_updated ? 1 : 0;
    if (flags_.json) {
      console_.out << "{\"name\":" << JsonQuote(scenario.name())
                   << ",\"file\":" << JsonQuote(scenario.file())
                   << ",\"passed\":" << (result->passed() ? "true," : "false,");
      if (!result->assumptions.empty())
        console_.out << "\"assumptions\":" << JsonWriter().Value(result->assumptions).Take() << ',';
      PrintAnswers(*result, console_.out);
      console_.out << "}\n";
      console_.err << result->Failures();
    } else {
      PrintForPeople(scenario, *result, is_updated ? "updated " : "ok      ");
    }
  }

  void PrintForPeople(const Scenario& scenario, const ScenarioResult& result,
                      const char* if_passed) {
    console_.out << (result.passed() ? if_passed : "FAILED  ") << scenario.name() << '\n';
    for (const std::string& sentence : result.assumptions)
      console_.out << "  assumed: " << sentence << '\n';
    for (const StepResult& step : result.steps) {
      if (!step.display.empty())
        console_.out << "  " << step.label << '\n' << Indented(step.display, "    ");
      for (const std::string& failure : step.failures) console_.out << Indented(failure, "  ");
    }
    for (const std::string& failure : result.failures) console_.out << Indented(failure, "  ");
  }

  // Each step is a process of the one trace.
  void AddTrace(const Scenario& scenario, const StepResult& step) {
    if (step.trace.size() <= 2) return;
    const std::string process = Cat("\"pid\":", ++traced_steps_, ",");
    Append(traces_, traces_.empty() ? "{" : ",\n{", process,
           R"("ph":"M","name":"process_name","args":{"name":)",
           JsonQuote(Cat(scenario.name(), ": ", step.label)), "}},",
           absl::StrReplaceAll(step.trace.substr(1, step.trace.size() - 2),
                               {{"\"pid\":0,", process}}));
  }

  static void Rewrite(const std::string& file, FileUpdate& update) {
    const std::string contents = ReadFile(file);
    for (const Scenario& scenario : update.scenarios) {
      if (scenario.IsIn(contents)) continue;
      throw BadInput({.file = file}, "the file changed during the run, so it was not updated");
    }
    WriteFileAtomically(file, ApplyEdits(contents, std::move(update.edits)));
  }

  RunFlags flags_;
  const Console& console_;
  std::set<std::filesystem::path> seen_;
  std::vector<Scenario> scenarios_;
  std::map<std::string, FileUpdate> updates_;
  std::set<std::string> explained_;
  std::string traces_;
  int traced_steps_ = 0;
  int passed_ = 0;
  int failed_ = 0;
  int updated_ = 0;
  int bad_ = 0;
};

}  // namespace

void PrintAnswers(const ScenarioResult& result, std::ostream& out) {
  out << "\"answers\":[";
  for (const StepResult& step : result.steps) {
    out << (&step == result.steps.data() ? "" : ",") << step.answer;
  }
  out << ']';
}

int RunCommand(RunFlags flags, const Console& console) {
  return Suite(std::move(flags), console).Run();
}

}  // namespace podsim
