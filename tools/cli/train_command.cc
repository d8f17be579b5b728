// `podsim train`: the `train` step on one topology, or a search of its layouts.

#include "absl/strings/str_format.h"

#include "podsim/fakes/fake_device.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/formats/transformer_file.h"
#include "podsim/sim/scenario/display/train_display.h"
#include "podsim/sim/scenario/steps/train_step.h"
#include "podsim/sim/training/json/training_json.h"
#include "podsim/tools/cli/commands.h"

namespace podsim {
namespace {

// Flags that describe no job are bad usage. Any other refusal is a run that failed.
int ReportRefusal(const absl::Status& refusal, const Console& console) {
  console.err << refusal.message() << '\n';
  const std::optional<Reason> reason = ReasonOf(refusal);
  return reason == Reason::kInvalidProgram || reason == Reason::kUnsupported ? kExitBadInput
                                                                             : kExitFailed;
}

int TimeOneLayout(const TrainingJob& job, const Topology& topology, bool json,
                  const Console& console) {
  StepEffects effects;
  const Graph no_graph;
  const StepContext context{
      .topology = topology, .graph = no_graph, .devices = &FakeDevices(), .effects = &effects};
  JsonWriter out;
  const absl::Status status = AnswerTraining(job, {}, context, out.BeginObject());
  if (!status.ok()) return ReportRefusal(status, console);
  const std::unique_ptr<JsonDocument> document = JsonDocument::Parse(out.EndObject().Take());
  const Json answer = document->root();
  if (json) {
    console.out << document->text() << '\n';
  } else {
    console.out << DisplayTraining(answer) << DisplayNotes(answer, /*with_warnings=*/true);
  }
  return answer["memory"]["fits"].AsBool() ? kExitPassed : kExitFailed;
}

std::string TableOfLayouts(const std::vector<TrainingResult>& fastest) {
  TextTable table({"step time", "MFU", "memory", "dp", "tp", "pp", "cp", "ep", "micro_batch",
                   "interleave", "sharding", "recompute"});
  for (const TrainingResult& result : fastest) {
    const TrainingLayout& layout = result.layout;
    const std::string_view recompute =
        layout.recompute ? kRecomputeNames.at(static_cast<size_t>(*layout.recompute)) : "";
    table.Add({FormatTime(result.run.time), absl::StrFormat("%.1f%%", 100 * result.mfu),
               FormatBytes(result.memory.peak()), Cat(layout.dp), Cat(layout.tp), Cat(layout.pp),
               Cat(layout.cp), Cat(layout.ep), Cat(layout.micro_batch), Cat(layout.interleave),
               std::string(kStateShardingNames.at(static_cast<size_t>(layout.sharding))),
               std::string(recompute)});
  }
  return table.ToString();
}

std::string ExtentOfSearch(const LayoutSearch& search) {
  if (search.least_memory) {
    return Cat("Of ", Counted(search.possible, "layout"), ", none fits. The smallest needs ",
               FormatBytes(search.least_memory->peak()), " of ",
               FormatBytes(search.least_memory->capacity.value_or(0)), ".\n");
  }
  return Cat("Layouts: ", search.possible, " tried, ", search.fitting, " fitting, ", search.runs,
             " simulated. ",
             search.is_complete ? "The others that fit cannot be faster.\n"
                                : "Others may be faster: raise --max-runs.\n");
}

int SearchForLayouts(const TrainingJob& job, const Topology& topology, const TrainFlags& flags,
                     const Console& console) {
  const absl::StatusOr<LayoutSearch> search =
      SearchLayouts(topology, FakeDevices(), job, flags.search_options);
  if (!search.ok()) return ReportRefusal(search.status(), console);
  if (flags.json) {
    for (const TrainingResult& result : search->fastest) {
      JsonWriter out;
      out.BeginObject().Member("time_ns", ToNanoseconds(result.run.time));
      WriteTrainingSummary(result, out);
      WriteCalibration(result.run.calibration, out);
      console.out << out.EndObject().Take() << '\n';
    }
  } else if (!search->fastest.empty()) {
    console.out << TableOfLayouts(search->fastest);
  }
  (flags.json ? console.err : console.out) << ExtentOfSearch(*search);
  return search->fastest.empty() ? kExitFailed : kExitPassed;
}

}  // namespace

int TrainCommand(const TrainFlags& flags, const Console& console) {
  TrainingJob job = flags.job;
  job.model = LoadTransformer(flags.model);
  job.check_memory = false;
  const Topology topology = LoadSlices(flags.topology, flags.slices, flags.options);
  for (const std::string& sentence : topology.spec().assumptions)
    console.err << flags.topology << ": assumed: " << sentence << '\n';
  if (flags.search) return SearchForLayouts(job, topology, flags, console);
  return TimeOneLayout(job, topology, flags.json, console);
}

}  // namespace podsim
