#include "podsim/tools/reports/html/case_writer.h"

#include <algorithm>

#include "absl/strings/str_replace.h"

#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/base/support/random.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/scenario/running/sweep.h"
#include "podsim/tools/reports/html/drawings.h"
#include "podsim/tools/reports/report.h"
#include "podsim/tools/reports/result_json.h"

namespace podsim {
namespace {

constexpr size_t kLongestLabel = 500;
constexpr size_t kLongestMessage = 8000;
constexpr size_t kMostItemsAbridged = 8;

// Keeps the first `most` items of each list and object, and few of a tensor's values.
void WriteAbridged(Json value, size_t most, JsonWriter& out) {
  if (value.is_string()) {
    out.Value(Shortened(value.AsString(), kLongestMessage));
    return;
  }
  if (value.size() == 0) {
    out.Value(value);
    return;
  }
  constexpr size_t kMostValues = 32;
  const size_t kept = value.is_array() && value.key() == "values" ? kMostValues : most;
  const bool is_list = value.is_array();
  if (is_list) {
    out.BeginArray();
  } else {
    out.BeginObject();
  }
  size_t written = 0;
  for (const Json item : value) {
    const bool is_left_out = written == kept;
    if (!is_list) out.Key(is_left_out ? "…" : item.key());
    if (is_left_out) {
      out.Value(Cat("… ", value.size() - kept, " more"));
      break;
    }
    WriteAbridged(item, most, out);
    ++written;
  }
  if (is_list) {
    out.EndArray();
  } else {
    out.EndObject();
  }
}

// What a step's heading shows, so that the page need not parse an answer of megabytes for it.
void WriteGist(const std::string& answer, JsonWriter& out) {
  const auto document = JsonDocument::Parse(answer);
  const Json root = document->root();
  if (const std::optional<Json> time = root.Find("time_ns")) out.Member("timeNs", *time);
  const std::optional<Json> error = root.Find("error");
  if (!error) return;
  const std::optional<Json> why =
      error->Find("reason") ? error->Find("reason") : error->Find("code");
  if (why && why->is_string()) out.Member("refusal", Shortened(why->AsString(), kLongestLabel));
}

std::string Abridged(Json value, size_t most) {
  JsonWriter out;
  WriteAbridged(value, most, out);
  return out.Take();
}

void WriteMessages(std::string_view key, const std::vector<std::string>& messages,
                   JsonWriter& out) {
  if (messages.empty()) return;
  out.Key(key).BeginArray();
  for (const std::string& message : messages) out.Value(Shortened(message, kLongestMessage));
  out.EndArray();
}

// What the list shows and searches.
std::string ListRow(const CaseReport& report, int64_t number, bool is_failure) {
  JsonWriter out;
  out.BeginObject().Member("number", number).Member("name", Shortened(report.name, kLongestLabel));
  out.Member("file", report.file).Member("standing", static_cast<int>(report.standing()));
  if (is_failure) out.Member("cause", Shortened(report.cause(), kLongestLabel));
  WriteMessages("tags", report.tags, out);
  std::vector<std::string_view> kinds;
  for (const StepResult& step : report.result.steps) {
    if (!step.kind.empty() && std::ranges::count(kinds, step.kind) == 0)
      kinds.emplace_back(step.kind);
  }
  return out.Member("kinds", kinds).EndObject().Take();
}

// Seeds are strings, because JavaScript's numbers have only 53 bits.
void WriteSweepOfPage(const SweepResult& sweep, JsonWriter& out) {
  out.BeginObject().Member("text", DescribeSweep(sweep)).Key("failures").BeginArray();
  for (const SeedFailure& failure : sweep.failures) {
    out.BeginObject().Member("seed", Cat(failure.seed));
    out.Member("message", Shortened(failure.message, kLongestMessage)).EndObject();
  }
  out.EndArray().Key("times").BeginArray();
  for (const auto& [time, count] : sweep.times) out.Value(std::array{time, count});
  out.EndArray().EndObject();
}

// All that says why a case stands as it does.
std::string Outcome(const CaseReport& report, const std::string& program) {
  const ScenarioResult& result = report.result;
  JsonWriter out;
  const auto write_text = [&](std::string_view key, std::string_view text) {
    if (!text.empty()) out.Member(key, Shortened(text, kLongestMessage));
  };
  out.BeginObject();
  if (!report.replay.empty()) out.Member("replay", ReplayCommand(report, program));
  if (report.run) write_text("description", report.run->source().input.description);
  write_text("badInput", report.bad_input);
  if (result.expected_failure) out.Member("expectedFailure", result.expected_failure);
  if (report.is_updated) out.Member("isUpdated", true);
  WriteMessages("failures", result.failures, out);
  WriteMessages("assumptions", result.assumptions, out);
  if (result.sweep) {
    out.Key("sweep");
    WriteSweepOfPage(*result.sweep, out);
  }
  out.Key("steps").BeginArray();
  for (const StepResult& step : result.steps) {
    out.BeginObject().Member("kind", step.kind);
    WriteMessages("failures", step.failures, out);
    if (!step.differences.empty()) {
      out.Key("differences").BeginArray();
      for (const auto& [path, expected, actual] : step.differences) {
        out.Value(std::array{path, Shortened(expected, kLongestMessage),
                             Shortened(actual, kLongestMessage)});
      }
      out.EndArray();
    }
    if (step.validation) {
      out.Member("verdict", NameOf(step.validation->verdict));
      write_text("why", step.validation->why);
      WriteMessages("notCompared", step.validation->not_compared, out);
    }
    out.EndObject();
  }
  return out.EndArray().EndObject().Take();
}

uint64_t SeedToDraw(const ScenarioResult& result) {
  if (!result.sweep) return 0;
  const SweepResult& sweep = *result.sweep;
  if (!sweep.failures.empty()) return sweep.failures[0].seed;
  return sweep.seeds == 1 && sweep.fastest ? sweep.fastest->seed : 0;
}

}  // namespace

std::string DataElement(std::string_view attributes, std::string_view json) {
  return Cat(R"(<script type="application/json" )", attributes, ">",
             absl::StrReplaceAll(ToAbsl(json), {{"<", "\\u003c"}}), "</script>\n");
}

bool CaseWriter::Bytes::Take(size_t bytes) {
  if (bytes > left_ / 2) return false;
  left_ -= bytes;
  return true;
}

// As a string, so that the page can show integers of 64 bits, and keys in their order.
void CaseWriter::WriteJson(std::string_view key, std::string json, Budget& budget,
                           JsonWriter& out) {
  constexpr size_t kLongestWithAllValues = 1 << 14;
  const auto write = [&](const std::string& text, const char* cut) {
    const std::string quoted = JsonQuote(text);
    if (!budget.answers.Take(quoted.size() + key.size())) return false;
    out.Key("text").Raw(quoted);
    if (cut != nullptr) out.Member("cut", cut);
    return true;
  };
  out.Key(key).BeginObject();
  const bool is_whole = json.size() <= kLongestWithAllValues && write(json, nullptr);
  if (!is_whole && !budget.answers.is_spent()) {
    const auto document = JsonDocument::Parse(std::move(json));
    const std::string with_few_values = Abridged(document->root(), SIZE_MAX);
    if (!write(with_few_values, with_few_values == document->text() ? nullptr : "values"))
      write(Abridged(document->root(), kMostItemsAbridged), "lists");
  }
  out.EndObject();
}

void CaseWriter::WriteDrawing(std::string_view key, const std::string& json, Budget& budget,
                              JsonWriter& out) {
  const bool fits = !json.empty() && budget.drawings.Take(json.size());
  out.Key(key).Raw(fits ? json : "null");
}

void CaseWriter::WriteStep(const CaseReport& report, size_t position, Budget& budget,
                           JsonWriter& out) {
  const StepResult& step = report.result.steps[position];
  out.BeginObject();
  WriteGist(step.answer, out);
  WriteJson("answer", step.answer, budget, out);
  if (step.validation && !step.validation->answer.empty())
    WriteJson("backendAnswer", step.validation->answer, budget, out);
  if (report.run) {
    const AskedStep& asked = report.run->steps().at(position);
    WriteJson("question", WithMembers(asked.resolved.value_or(asked.written), {{"expect", ""}}),
              budget, out);
    if (asked.header.expect && !step.validation)
      WriteJson("expect", JsonText(*asked.header.expect), budget, out);
  }
  out.EndObject();
}

// A drawing that a step has, but that is left out, is null.
void CaseWriter::WriteDrawings(const CaseReport& report, Budget& budget, JsonWriter& out) {
  constexpr size_t kTraceEntriesOfAReplay = 6000;
  const PlainRun& run = *report.run;
  const Topology& topology = run.context().topology;
  const auto is_drawn = [&](const AskedStep& step) { return step.time || PlacesGraph(run, step); };
  if (std::ranges::none_of(run.steps(), is_drawn)) return;
  const bool has_room = budget.replays > 0 && !budget.drawings.is_spent();
  const uint64_t seed = SeedToDraw(report.result);
  StepTraces traces(run.steps().size());
  if (has_room) {
    --budget.replays;
    try {
      traces = TraceSeed(run, seed, TimelineLimit(topology));
    } catch (const BadInput& error) {
      // A step reads its files again, and they may have changed.
      out.Member("drawingProblem", error.what());
    }
  }
  out.Member("seed", Cat(seed)).Key("drawings").BeginArray();
  for (size_t i = 0; i < report.result.steps.size(); ++i) {
    const AskedStep& step = run.steps().at(i);
    out.BeginObject();
    if (PlacesGraph(run, step)) {
      WriteDrawing("graph", has_room ? GraphDrawing(run, step, report.result.steps[i]) : "", budget,
                   out);
    }
    if (step.time) {
      const StepTrace* trace = traces[i].get();
      if (trace != nullptr)
        budget.replays -= static_cast<int64_t>(trace->entry_count() / kTraceEntriesOfAReplay);
      WriteDrawing("timeline", trace != nullptr ? TimelineDrawing(*trace) : "", budget, out);
    }
    out.EndObject();
  }
  out.EndArray();
}

std::optional<size_t> CaseWriter::NumberOf(const Topology& topology, Budget& budget,
                                           std::string& elements) {
  if (budget.drawings.is_spent()) return std::nullopt;
  if (!last_topology_ || &last_topology_->topology.spec() != &topology.spec()) {
    last_topology_ = {topology, TopologyDrawing(topology)};
    last_topology_->hash = Mix(0, last_topology_->drawing);
  }
  const auto& [same, drawing, hash] = *last_topology_;
  if (!topology_numbers_.contains(hash)) {
    if (!budget.drawings.Take(drawing.size())) return std::nullopt;
    Append(elements, DataElement(Cat("id=\"topology-", topology_numbers_.size(), "\""), drawing));
    topology_numbers_.emplace(hash, topology_numbers_.size());
  }
  return topology_numbers_[hash];
}

// The element has two lines, so that the page can start after parsing only the first of each.
std::string CaseWriter::Elements(const CaseReport& report, int64_t number) {
  const bool is_failure = report.is_red();
  Budget& budget = is_failure ? failures_ : others_;
  if (budget.rows == 0) return "";
  --budget.rows;
  std::string elements;
  JsonWriter out;
  out.BeginObject();
  if (const std::string outcome = Outcome(report, program_);
      !budget.outcomes.is_spent() && budget.outcomes.Take(outcome.size())) {
    out.Key("outcome").Raw(outcome).Key("steps").BeginArray();
    for (size_t i = 0; i < report.result.steps.size(); ++i) WriteStep(report, i, budget, out);
    out.EndArray();
    if (report.run) {
      out.Member("topology", NumberOf(report.run->context().topology, budget, elements));
      WriteDrawings(report, budget, out);
    } else if (report.traces.size() == 1 && report.traces[0] != nullptr) {
      // A script cannot be run again, so it brings its own trace.
      StepTrace trace = *report.traces[0];
      trace.events.resize(std::min(trace.events.size(), TimelineLimit(trace.topology)));
      out.Member("topology", NumberOf(trace.topology, budget, elements));
      out.Member("seed", "0").Key("drawings").BeginArray().BeginObject();
      WriteDrawing("timeline", TimelineDrawing(trace), budget, out);
      out.EndObject().EndArray();
    }
  }
  return elements + DataElement("data-case", Cat(ListRow(report, number, is_failure), "\n",
                                                 out.EndObject().Take()));
}

}  // namespace podsim
