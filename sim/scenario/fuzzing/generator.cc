#include "podsim/sim/scenario/fuzzing/generator.h"

#include <algorithm>

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/scenario/fuzzing/shrinker.h"
#include "podsim/sim/scenario/validation/question.h"

namespace podsim {
namespace {

void DraftRun(Draft& draft) {
  const bool has_graph_ops = draft.Allows("Const") || draft.Allows("Placeholder");
  constexpr int kPercentOfPrograms = 10;
  if (!has_graph_ops || (draft.scope().ops.empty() && draft.Chance(kPercentOfPrograms))) {
    DraftPrograms(draft);
  } else {
    DraftGraphRun(draft);
  }
}

constexpr auto kDrafters = std::to_array<std::pair<std::string_view, void (*)(Draft&)>>(
    {{"device_name", DraftDeviceName},
     {"devices", DraftDevices},
     {"place", DraftPlace},
     {"partition", DraftPartition},
     {"pick_xla_device", DraftPickXlaDevice},
     {"cluster", DraftCluster},
     {"layout", DraftLayout},
     {"replicate", DraftReplicate},
     {"tpu_rewrite", DraftTpuRewrite},
     {"assign_cores", DraftAssignCores},
     {"plan_cores", DraftPlanCores},
     {"mesh", DraftMesh},
     {"shard", DraftShard},
     {"reshard", DraftReshard},
     {"collective", DraftCollective},
     {"run", DraftRun}});

}  // namespace

ScenarioGenerator::ScenarioGenerator(const FuzzOptions& options) : options_(options) {
  CheckScope(options.scope);
  CheckOpNames(options.scope.ops, BuiltInOpNames());
  if (!options.topology) return;
  std::string json = StandAloneTopology(*options.topology);
  Topology topology = Topology::FromJson(json);
  if (topology.numbered().empty()) throw BadInput("the topology has no device with an id");
  machine_ = {std::move(json), std::move(topology)};
}

std::string ScenarioGenerator::NameOf(int64_t number) const {
  return Cat("fuzz-", options_.seed, "-", number);
}

std::pair<std::string, std::vector<int>> ScenarioGenerator::Write(
    int64_t number, const std::vector<int>* choices) const {
  const std::vector<std::string>& steps = options_.scope.steps;
  const std::string_view step = steps.empty() ? kDrafters.at(number % kDrafters.size()).first
                                              : std::string_view(steps[number % steps.size()]);
  Draft draft(Mix(options_.seed, number), options_.scope, machine_, choices);
  const auto* drafter = std::ranges::find(kDrafters, step, &decltype(kDrafters)::value_type::first);
  PODSIM_CHECK(drafter != kDrafters.end());
  drafter->second(draft);
  return {draft.Finish(NameOf(number)), draft.choices()};
}

}  // namespace podsim
