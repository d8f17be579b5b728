// One Chrome trace, in which each step that took virtual time is a process.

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
    for (size_t i = 0; i < report.traces.size(); ++i) {
      const StepTrace* trace = report.traces[i].get();
      if (trace == nullptr || trace->entry_count() == 0) continue;
      AddProcess(Cat(report.name, ": ", report.result.steps.at(i).label), *trace);
    }
  }

  void Finish(const Summary& /*summary*/) override {
    file_.Write("]}\n");
    file_.Commit();
  }

 private:
  void AddProcess(const std::string& name, const StepTrace& trace) {
    if (processes_ > 0) file_.Write(",\n");
    ++processes_;
    JsonWriter title;
    title.BeginObject().Member("pid", processes_).Member("ph", "M").Member("name", "process_name");
    title.Key("args").BeginObject().Member("name", name).EndObject().EndObject();
    file_.Write(title.Take());
    // Its events continue the file's one list, so their own brackets go.
    const std::string list = ToChromeTrace(trace.events, trace.topology, trace.details, processes_);
    const std::string_view events = std::string_view(list).substr(1, list.size() - 2);
    if (!events.empty()) file_.Write(",");
    file_.Write(events);
  }

  AtomicFile file_;
  int64_t processes_ = 0;
};

}  // namespace

std::unique_ptr<Report> MakeTraceReport(const std::string& path) {
  return std::make_unique<TraceReport>(path);
}

}  // namespace podsim
