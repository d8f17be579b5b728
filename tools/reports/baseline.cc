#include "podsim/tools/reports/baseline.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"

#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/scenario/checking/expect.h"
#include "podsim/tools/reports/result_lines.h"

namespace podsim {
namespace {

constexpr auto kPlacementKeys = std::to_array<std::string_view>(
    {"devices", "device", "parts", "clusters", "formats", "replicas", "hosts", "coords",
     "device_ids", "tiles", "error"});

// Values, prose and the devices at fault play no part.
std::string ComparedPart(const std::string& answer) {
  const auto document = JsonDocument::Parse(answer);
  const Json root = document->root();
  JsonWriter out;
  out.BeginObject();
  for (const Json member : root) {
    const std::string_view key = member.key();
    if (key == "time_ns" || key == "max_memory" || key == "peak_memory") out.Member(key, member);
    if (std::ranges::count(kPlacementKeys, key) == 0) continue;
    out.Key(key).Raw(RewriteJson(member, [&](Json value) {
      const bool goes =
          key == "tiles" ? value.key() == "values"
                         : key == "error" && (value.key() == "message" || value.key() == "devices");
      return goes ? std::optional<std::string>("") : std::nullopt;
    }));
  }
  return out.EndObject().Take();
}

// Runs start in different folders, so only the ends of two paths can agree.
ptrdiff_t SharedEnd(const std::string& a, const std::string& b) {
  return std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin();
}

std::string KeyOf(const CaseReport& report) {
  return Cat(std::filesystem::path(report.file).filename().string(), "/", report.name);
}

void AddChange(const std::string& path, std::string before, std::string now, StepResult& step) {
  constexpr size_t kMostShown = 10;
  if (step.differences.size() >= kMostShown) return;
  step.failures.push_back(
      Cat(step.label, ": ", path, " has changed\n  baseline: ", before, "\n  now:      ", now));
  step.differences.push_back({path, std::move(before), std::move(now)});
}

void CompareFigure(const std::string& path, Json before, Json now, double threshold,
                   StepResult& step) {
  if (!before.is_integer() || !now.is_integer()) return;
  const double change = now.AsDouble() - before.AsDouble();
  if (std::abs(change) * 100 <= threshold * before.AsDouble()) return;
  const auto show = [&](Json figure) {
    return path.find("time_ns") != std::string::npos
               ? TimeText(figure.AsInt())
               : FormatBytes(std::max<int64_t>(figure.AsInt(), 0));
  };
  const std::string share =
      before.AsDouble() == 0 ? "" : absl::StrFormat("%+.3g%%; ", 100 * change / before.AsDouble());
  AddChange(path, show(before), Cat(show(now), " (", share, "the threshold is ", threshold, "%)"),
            step);
}

}  // namespace

Baseline::Baseline(const std::string& path, double time_threshold, double memory_threshold)
    : path_(path), time_threshold_(time_threshold), memory_threshold_(memory_threshold) {
  ResultLines lines(path);
  while (const std::optional<CaseReport> report = lines.Next()) {
    if (!report->bad_input.empty()) continue;
    std::vector<std::string> parts;
    for (const StepResult& step : report->result.steps) parts.push_back(ComparedPart(step.answer));
    const SweepResult sweep = report->result.sweep.value_or(SweepResult());
    cases_[KeyOf(*report)].push_back(
        {report->file, Bracketed(parts), sweep.seeds, sweep.slowest ? sweep.slowest->time_ns : 0});
    ++unmatched_;
  }
  for (auto& [key, cases] : cases_) std::ranges::reverse(cases);
}

void Baseline::CompareStep(Json before, Json now, StepResult& step) const {
  if (before.Find("error").has_value() != now.Find("error").has_value()) {
    const auto outcome = [](Json answer) {
      return answer.Find("error") ? Preview(answer["error"]) : "no error";
    };
    AddChange("error", outcome(before), outcome(now), step);
    return;
  }
  for (const Json old : before) {
    const std::string key(old.key());
    const std::optional<Json> present = now.Find(key);
    if (!present) {
      AddChange(key, Preview(old), "no such key", step);
    } else if (key == "time_ns" || key == "max_memory") {
      CompareFigure(key, old, *present, key == "time_ns" ? time_threshold_ : memory_threshold_,
                    step);
    } else if (key == "peak_memory") {
      const MemberIndex peaks(*present);
      for (const Json peak : old) {
        // One change is enough: devices mostly change alike.
        if (const std::optional<Json> other = peaks.Find(peak.key());
            other && step.differences.empty())
          CompareFigure(Cat(key, "[", JsonQuote(peak.key()), "]"), peak, *other, memory_threshold_,
                        step);
      }
    } else if (JsonText(old) != JsonText(*present)) {
      const std::vector<Mismatch> changes = FindMismatches(old, *present, {0, 0}, 10);
      for (const Mismatch& change : changes) {
        const std::string below = change.path == "the answer" ? "" : change.path;
        AddChange(Cat(key, below.empty() || below.starts_with('[') ? "" : ".", below),
                  change.wanted, change.actual, step);
      }
      if (changes.empty() && old.size() != present->size())
        AddChange(key, Counted(std::ssize(old), "entry", "entries"),
                  Counted(std::ssize(*present), "entry", "entries"), step);
    }
  }
}

void Baseline::Compare(CaseReport& report) {
  if (!report.bad_input.empty()) return;
  const auto found = cases_.find(KeyOf(report));
  if (found == cases_.end() || found->second.empty()) {
    ++added_;
    return;
  }
  std::vector<Earlier>& cases = found->second;
  auto nearest = cases.rbegin();
  for (auto other = nearest; other != cases.rend() && nearest->file != report.file; ++other) {
    if (SharedEnd(other->file, report.file) > SharedEnd(nearest->file, report.file))
      nearest = other;
  }
  const Earlier earlier = std::move(*nearest);
  cases.erase(std::next(nearest).base());
  const auto before = JsonDocument::Parse(earlier.answers);
  --unmatched_;
  ++compared_;
  ScenarioResult& result = report.result;
  if (result.expected_failure) return;
  const bool held = result.holds();
  if (before->root().size() == result.steps.size()) {
    auto step = result.steps.begin();
    for (const Json old : before->root()) {
      CompareStep(old, JsonDocument::Parse(ComparedPart(step->answer))->root(), *step);
      ++step;
    }
  } else {
    result.failures.push_back(Cat("it has ", Counted(std::ssize(result.steps), "step"),
                                  ", and the baseline has ", before->root().size()));
  }
  if (result.sweep && result.sweep->slowest && result.sweep->seeds == earlier.seeds &&
      result.holds()) {
    const auto times = JsonDocument::Parse(
        Bracketed(std::array{earlier.longest_ns, result.sweep->slowest->time_ns}));
    CompareFigure("sweep.time_ns.max", *times->root().At(0), *times->root().At(1), time_threshold_,
                  result.steps.back());
  }
  if (!held || result.holds()) return;
  result.cause = "it has changed since the baseline";
  if (report.replay.empty()) return;
  report.replay.insert(report.replay.end(),
                       {"--baseline", path_, "--time-threshold", Cat(time_threshold_),
                        "--memory-threshold", Cat(memory_threshold_)});
  if (result.sweep)
    report.replay.insert(report.replay.end(),
                         {"--seeds", Cat(std::max<int64_t>(1, result.sweep->seeds))});
}

void Baseline::Summarize(bool is_whole, Summary& summary) const {
  summary.notes.push_back(
      Cat("baseline: ", compared_, " compared, ", added_, " new, ", unmatched_, " not run"));
  if (compared_ == 0 && is_whole)
    summary.problems.push_back(Cat(path_, ": the baseline has none of these scenarios"));
}

}  // namespace podsim
