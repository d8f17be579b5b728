#include "podsim/sim/training/planning/stacks.h"

#include <algorithm>

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/topology/hardware/gpu_catalog.h"
#include "podsim/sim/topology/hardware/tpu_generations.h"
#include "podsim/sim/training/json/training_json.h"

namespace podsim {
// An entry of stacks.json. A stack's first also serves the devices that none names.
struct StackEntry {
  TrainingStack stack = TrainingStack::kMegatron;
  std::vector<std::string> fitted_to;
  std::vector<std::string> assumed_for;
  StackOverheads overheads;
};

template <>
struct Table<StackEntry> {
  static constexpr std::string_view kName = "stack_entry";
  static Fields<StackEntry> Make() {
    using E = StackEntry;
    return {Required<&E::stack, EnumCodec<TrainingStack, kStackNames>>("stack", ""),
            Required<&E::fitted_to>("fitted_to", ""), Optional<&E::assumed_for>("assumed_for", ""),
            Required<&E::overheads>("overheads", "")};
  }
};

namespace {

// Such as "H100" or "v5p". Empty for a kind that podsim does not know.
std::string_view CatalogNameOf(const DeviceSpec& device) {
  if (const TpuGeneration* tpu = GenerationOfKind(device.kind)) return tpu->names[0];
  if (const GpuModel* gpu = GpuCatalog::Get().OfKind(device.kind)) return gpu->names[0];
  return {};
}

const StackEntry& EntryFor(TrainingStack stack, std::string_view device) {
  static const auto kEntries = Read<std::vector<StackEntry>>(
      JsonDocument::Parse(std::string(EmbeddedFile("sim/training/stacks.json")))->root());
  const StackEntry* first = nullptr;
  for (const StackEntry& entry : kEntries) {
    if (entry.stack != stack) continue;
    if (std::ranges::count(entry.fitted_to, device) +
            std::ranges::count(entry.assumed_for, device) >
        0)
      return entry;
    if (first == nullptr) first = &entry;
  }
  PODSIM_CHECK(first != nullptr);
  return *first;
}

}  // namespace

const StackRules& RulesOf(TrainingStack stack) {
  using A = Activation;
  // Its selective recomputation is that of attention alone.
  static const StackRules kMegatron = {
      .sharding = StateSharding::kOptimizer,
      .selective = {A::kNorms, A::kQuery, A::kKey, A::kValue, A::kContext, A::kOutProjection,
                    A::kMlpGate, A::kMlpUp, A::kMlpActivation},
      .stops_recomputing_early = false,
      .has_working_weights = true,
      .bytes_per_logit = 6};
  // As torchtitan does, it keeps attention's result and that of every second product.
  static const StackRules kFsdp = {.selective = {A::kQuery, A::kValue, A::kContext, A::kMlpGate},
                                   .bytes_per_logit = 6};
  // Its policy `minimal` keeps the results of the products with weights.
  static const StackRules kMaxText = {
      .recompute = Recompute::kFull,
      .schedule = PipelineSchedule::kGpipe,
      .selective = {A::kQuery, A::kKey, A::kValue, A::kOutProjection, A::kMlpGate, A::kMlpUp},
      .is_compiled = true,
      .bytes_per_logit = 4};
  switch (stack) {
    case TrainingStack::kMegatron:
      return kMegatron;
    case TrainingStack::kFsdp:
      return kFsdp;
    case TrainingStack::kMaxText:
      break;
  }
  return kMaxText;
}

FittedOverheads OverheadsFor(const TrainingJob& job, const DeviceSpec& device) {
  const std::string_view name = CatalogNameOf(device);
  const StackEntry& entry = EntryFor(job.stack, name);
  StackOverheads overheads = job.overheads;
  const auto fill = [&](auto figure) {
    if (!(overheads.*figure).has_value()) overheads.*figure = entry.overheads.*figure;
  };
  fill(&StackOverheads::product_factor);
  fill(&StackOverheads::attention_factor);
  fill(&StackOverheads::elementwise_factor);
  fill(&StackOverheads::layer_launch);

  fill(&StackOverheads::step);
  const bool is_fitted = std::ranges::count(entry.fitted_to, name) > 0;
  return {overheads, is_fitted && overheads == entry.overheads};
}

}  // namespace podsim
