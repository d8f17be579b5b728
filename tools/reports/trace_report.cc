// One Chrome trace, in which each step that took virtual time is a process.
#include "absl/strings/str_replace.h"

#include "podsim/sim/base/io/atomic_file.h"
#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/tools/reports/report.h"

namespace podsim {
namespace {

class TraceReport final : public Report {
 public:
  explicit TraceReport(const std::string& path) : file_(path) {
    file_.Write(R"({"traceEvents":[)");
  }

  void Add(const CaseReport& report) override {
    for (const StepResult& step : report.result.steps) {
      if (step.trace.size() <= 2) continue;
      const std::string process = Cat("\"pid\":", ++steps_, ",");
      file_.Write(Cat(steps_ == 1 ? "{" : ",\n{", process,
                      R"("ph":"M","name":"process_name","args":{"name":)",
                      JsonQuote(Cat(report.name, ": ", step.label)), "}},"));
      // Arrows' ids are global, and of one length, so the step's number before them keeps them
      // apart.
      file_.Write(
          absl::StrReplaceAll(ToAbsl(std::string_view(step.trace).substr(1, step.trace.size() - 2)),
                              {{"\"pid\":0,", process}, {",\"id\":", Cat(",\"id\":", steps_)}}));
    }
  }

  void Finish(const Summary& /*summary*/) override {
    file_.Write("]}\n");
    file_.Commit();
  }

 private:
  AtomicFile file_;
  int64_t steps_ = 0;
};

}  // namespace

std::unique_ptr<Report> MakeTraceReport(const std::string& path) {
  return std::make_unique<TraceReport>(path);
}

}  // namespace podsim
