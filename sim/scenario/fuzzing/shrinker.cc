// Greedy reduction, as in delta debugging. Each pass lists the cuts of one kind, largest first, and
// keeps each cut after which the scenario still fails in the same way. The passes repeat until none
// shrinks it, or the budget of tries is spent.
#include "podsim/sim/scenario/fuzzing/shrinker.h"

#include <algorithm>
#include <set>

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/base/support/random.h"
#include "podsim/sim/formats/machines/importers.h"
#include "podsim/sim/topology/json/topology_json.h"

namespace podsim {
namespace {

// Every value that may change, parents first. What decides the failure may not.
std::vector<Json> Changeable(Json scenario, const ShrinkOptions& options) {
  constexpr auto kFixed = std::to_array<std::string_view>(
      {"expect", "tolerance", "values", "do", "op", "name", "dtype", "seed", "first_seed", "seeds",
       "max_time", "allow", "hlo", "unsharded"});
  std::vector<Json> values = {scenario};
  for (size_t done = 0; done < values.size(); ++done) {
    const Json parent = values[done];
    for (const Json child : parent) {
      const bool is_kept =
          options.keeps_topology && parent == scenario && child.key() == "topology";
      if (!is_kept && std::ranges::count(kFixed, child.key()) == 0) values.push_back(child);
    }
  }
  return values;
}

std::function<std::string()> Replacing(Json scenario, Json target, std::string text) {
  return [scenario, target, text = std::move(text)] {
    return RewriteJson(
        scenario, [&](Json value) { return value == target ? std::optional(text) : std::nullopt; });
  };
}

std::string WithoutStretch(Json list, size_t begin, size_t end) {
  std::vector<std::string> kept;
  size_t position = 0;
  for (const Json element : list) {
    if (position < begin || position >= end) kept.push_back(JsonText(element));
    ++position;
  }
  return Bracketed(kept);
}

Cuts ElementCuts(Json scenario, const std::vector<Json>& values) {
  Cuts cuts;
  for (const Json list : values) {
    if (!list.is_array() || list.size() == 0) continue;
    // Numbers belong together, as in a shape, and nodes have cuts of their own.
    if ((*list.begin()).is_number() || list.key() == "graph") continue;
    for (const auto& [begin, end] : Stretches(list.size())) {
      cuts.emplace_back([scenario, list, begin, end] {
        return Replacing(scenario, list, WithoutStretch(list, begin, end))();
      });
    }
  }
  return cuts;
}

// An op that all programs have can only go from all at once, or the rest would wait for it.
Cuts SharedOpCuts(Json scenario, const std::vector<Json>& values) {
  std::map<std::string, int> counts;
  for (const Json value : values) {
    if (value.Find("op") && !value.Find("do")) ++counts[JsonText(value)];
  }
  Cuts cuts;
  for (const auto& [text, count] : counts) {
    if (count < 2) continue;
    cuts.emplace_back([scenario, text] {
      return RewriteJson(scenario, [&](Json value) {
        return value.Find("op") && JsonText(value) == text ? std::optional<std::string>("")
                                                           : std::nullopt;
      });
    });
  }
  for (const Json loop : values) {
    const std::optional<Json> body = loop.Find("times") ? loop.Find("body") : std::nullopt;
    if (!body || body->size() == 0) continue;
    const std::string ops = JsonText(*body);
    cuts.push_back(Replacing(scenario, loop, ops.substr(1, ops.size() - 2)));
  }
  return cuts;
}

Cuts MemberCuts(Json scenario, const std::vector<Json>& values) {
  Cuts cuts;
  for (const Json value : values) {
    if (!value.key().empty()) cuts.push_back(Replacing(scenario, value, ""));
  }
  return cuts;
}

Cuts NumberCuts(Json scenario, const std::vector<Json>& values) {
  constexpr auto kCounts =
      std::to_array<std::string_view>({"times", "hosts", "slices", "count", "dims", "shape",
                                       "replicas", "factor", "nth", "min_size", "bytes"});
  Cuts cuts;
  const auto add = [&](Json number) {
    if (number.type() != JsonType::kInt) return;
    for (const int64_t smaller : SmallerCounts(number.AsInt()))
      cuts.push_back(Replacing(scenario, number, Cat(smaller)));
  };
  for (const Json value : values) {
    if (std::ranges::count(kCounts, value.key()) == 0) continue;
    add(value);
    for (const Json element : value) add(element);
  }
  return cuts;
}

// Returns whether it has shrunk.
bool ApplyCuts(std::string& scenario, Trials& trials, const std::function<Cuts(Json)>& list) {
  bool has_shrunk = false;
  size_t next = 0;
  while (true) {
    const auto document = JsonDocument::Parse(scenario);
    const Cuts cuts = list(document->root());
    for (; next < cuts.size() && !trials.is_spent(); ++next) {
      std::string smaller;
      try {
        smaller = cuts[next]();
      } catch (const BadInput&) {
        continue;  // The scenario is not in the form that this cut knows.
      }
      if (smaller.empty() || smaller == scenario || !trials.StillFails(smaller)) continue;
      scenario = std::move(smaller);
      has_shrunk = true;
      break;
    }
    if (next >= cuts.size() || trials.is_spent()) return has_shrunk;
    // The large cuts come first, and after one has worked the others are worth another try.
    constexpr size_t kLargeCuts = 8;
    if (next < kLargeCuts) next = 0;
  }
}

}  // namespace

bool Trials::StillFails(const std::string& scenario) {
  if (is_spent()) return false;
  const bool is_new = tried_.insert(Mix(0, scenario)).second;
  if (!is_new) return false;
  --left_;
  try {
    return still_fails_(scenario);
  } catch (const BadInput&) {
    return false;
  }
}

std::vector<std::pair<size_t, size_t>> Stretches(size_t count) {
  std::vector<std::pair<size_t, size_t>> stretches;
  for (size_t length = count; length > 0; length /= 2) {
    for (size_t end = count; end > 0; end -= std::min(end, length))
      stretches.emplace_back(end - std::min(end, length), end);
  }
  return stretches;
}

std::set<int64_t> SmallerCounts(int64_t count) {
  // Above this, going down by one would take too many tries.
  constexpr int64_t kMostCountedDown = 15;
  if (count <= 1) return {};
  if (count > kMostCountedDown) return {1, count / 2, (count / 2) + 1};
  return {1, count / 2, count - 1};
}

std::string StandAloneTopology(const std::string& argument) {
  const Topology topology = ReadTopologyArgument(argument, {}, ImportMachine);
  if (Trim(argument).starts_with('{') || Exists(argument)) return WriteTopology(topology);
  return JsonQuote(argument);
}

std::string ShrinkScenario(std::string scenario, Trials& trials, const ShrinkOptions& options) {
  const auto of_values = [&](Cuts (*list)(Json, const std::vector<Json>&)) {
    return [&options, list](Json root) { return list(root, Changeable(root, options)); };
  };
  std::vector<std::function<Cuts(Json)>> passes = {
      NodeCuts,      of_values(SharedOpCuts), of_values(ElementCuts),
      DimensionCuts, of_values(MemberCuts),   of_values(NumberCuts)};
  // Fewer devices make every later try cheaper.
  if (!options.keeps_topology) passes.emplace(passes.begin(), DeviceCuts);
  bool has_shrunk = true;
  while (has_shrunk) {
    has_shrunk = false;
    for (const auto& pass : passes) has_shrunk |= ApplyCuts(scenario, trials, pass);
  }
  return scenario;
}

}  // namespace podsim
