#include "podsim/sim/scenario/fuzzing/generator.h"

#include <algorithm>

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/scenario/fuzzing/shrinker.h"
#include "podsim/sim/scenario/validation/question.h"

namespace podsim {
struct Drafter {
  std::string_view step;
  void (*draft)(Draft&) = nullptr;
  // What it runs, since a backend may run one thing and not another.
  std::string_view subject;
  int share = 1;

  std::string name() const { return Cat(step, subject.empty() ? "" : " of ", subject); }
};

namespace {

constexpr auto kDrafters = std::to_array<Drafter>({
    {"device_name", DraftDeviceName},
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
    {"shard", DraftShard, "JAX arrays"},
    {"shard", DraftShardByPlacements, "DTensors"},
    {"reshard", DraftReshard, "JAX arrays"},
    {"reshard", DraftReshardByPlacements, "DTensors"},
    {"collective", DraftCollective, "", 2},
    {"run", DraftGraphRun, "graphs"},
    {"run", DraftKernel, "single ops", 5},
    {"run", DraftManyKernels, "graphs of many ops", 4},
    {"run", DraftControlFlow, "loops and functions"},
    {"run", DraftModule, "HLO modules", 2},
    {"run", DraftLongModule, "HLO modules of many ops", 2},
    {"run", DraftPrograms, "programs"},
});

bool SuitsScope(const Drafter& drafter, const BackendScope& scope) {
  if (!scope.steps.empty() && std::ranges::count(scope.steps, drafter.step) == 0) return false;
  if (drafter.step != "run" || scope.ops.empty()) return true;
  const auto is_source = [](const std::string& op) { return op == "Const" || op == "Placeholder"; };
  const bool has_graph_ops = std::ranges::any_of(scope.ops, is_source);
  const bool writes_hlo = drafter.draft == DraftModule || drafter.draft == DraftLongModule;
  return !writes_hlo && (drafter.draft == DraftPrograms) != has_graph_ops;
}

// These cannot foresee all that they need, so they may leave the scope.
bool MayLeaveScope(const Drafter& drafter) {
  return drafter.step == "run" && drafter.draft != DraftGraphRun && drafter.draft != DraftPrograms;
}

}  // namespace

ScenarioGenerator::ScenarioGenerator(const FuzzOptions& options) : options_(options) {
  CheckScope(options.scope);
  CheckOpNames(options.scope.ops, BuiltInOpNames());
  for (const Drafter& drafter : kDrafters) {
    if (SuitsScope(drafter, options.scope)) turns_.insert(turns_.end(), drafter.share, &drafter);
  }
  if (turns_.empty())
    throw BadInput(Cat("podsim generates no step ", Join(options.scope.steps, " or ")));
  if (!options.topology) return;
  std::string json = StandAloneTopology(*options.topology);
  Topology topology = Topology::FromJson(json);
  if (topology.numbered().empty()) throw BadInput("the topology has no device with an id");
  machine_ = {std::move(json), std::move(topology)};
}

std::string ScenarioGenerator::NameOf(int64_t number) const {
  return Cat("fuzz-", options_.seed, "-", number);
}

Draft ScenarioGenerator::Drafted(const Drafter& drafter, uint64_t seed, int64_t turn,
                                 const std::vector<int>* choices) const {
  Draft draft(seed, turn, options_.scope, machine_, choices);
  drafter.draft(draft);
  return draft;
}

// A draft that leaves the scope is drawn again, and in the end gives way to a plain graph.
std::pair<std::string, std::vector<int>> ScenarioGenerator::Write(
    int64_t number, const std::vector<int>* choices) const {
  const int64_t place = number % std::ssize(turns_);
  const Drafter* drafter = turns_[place];
  const int64_t first_place = std::ranges::find(turns_, drafter) - turns_.begin();
  int64_t turn = (number / std::ssize(turns_) * drafter->share) + (place - first_place);
  uint64_t seed = Mix(options_.seed, number);
  constexpr int kMostAttempts = 20;
  for (int attempt = 1;; ++attempt) {
    const Draft draft = Drafted(*drafter, seed, turn, nullptr);
    if (!MayLeaveScope(*drafter) || draft.IsInScope()) {
      if (choices == nullptr) return {draft.Finish(NameOf(number)), draft.choices()};
      const Draft replayed = Drafted(*drafter, seed, turn, choices);
      return {replayed.Finish(NameOf(number)), replayed.choices()};
    }
    seed = Mix(seed, attempt);
    // The first attempts keep their op, and change its dtypes and sizes.
    if (attempt >= kMostAttempts / 2) ++turn;
    if (attempt == kMostAttempts)
      drafter = std::ranges::find(kDrafters, &DraftGraphRun, &Drafter::draft);
  }
}

std::vector<std::string> ScenarioGenerator::DropUnanswered(
    const std::function<bool(const std::string&)>& is_compared) {
  constexpr int kSample = 48;
  // The sample's turns lie far apart, so that it has ops of every family.
  constexpr int64_t kTurnsApart = 7;
  std::vector<const Drafter*> kept;
  std::vector<std::string> dropped;
  const int64_t period = std::ssize(turns_);
  if (turns_.front() == turns_.back()) return {};
  for (int64_t place = 0; place < period; place += turns_[place]->share) {
    const Drafter* drafter = turns_[place];
    bool is_answered = false;
    for (int i = 0; i < kSample && !is_answered; ++i) {
      const int64_t round = CeilDivide(i * kTurnsApart, drafter->share);
      is_answered = is_compared(Generate((std::max<int64_t>(round, i) * period) + place));
    }
    if (is_answered) {
      kept.insert(kept.end(), drafter->share, drafter);
    } else {
      dropped.push_back(drafter->name());
    }
  }
  if (kept.empty()) return {};
  turns_ = std::move(kept);
  return dropped;
}

}  // namespace podsim
