#include "podsim/sim/scenario/steps/hlo_arrays.h"

#include <filesystem>
#include <utility>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/formats/hlo_file.h"
#include "podsim/sim/lowering/global_arrays.h"
#include "podsim/sim/scenario/steps/step_tensors.h"

namespace podsim {
namespace {

absl::StatusOr<std::vector<std::vector<Tensor>>> InputsByDevice(
    const std::vector<std::vector<TensorLiteral>>& given, const StepContext& context) {
  std::vector<const TensorLiteral*> literals;
  std::vector<std::pair<size_t, size_t>> places;
  for (size_t device = 0; device < given.size(); ++device) {
    for (size_t i = 0; i < given[device].size(); ++i) {
      literals.push_back(&given[device][i]);
      places.emplace_back(device, i);
    }
  }
  const auto name = [&](size_t i) {
    return Cat("inputs[", places[i].first, "][", places[i].second, "]");
  };
  PODSIM_ASSIGN_OR_RETURN(const std::vector<Tensor> tensors,
                          MaterializeAll(literals, context, name));
  std::vector<std::vector<Tensor>> inputs(given.size());
  for (size_t i = 0; i < tensors.size(); ++i) inputs[places[i].first].push_back(tensors[i]);
  return inputs;
}

absl::StatusOr<std::vector<Sharding>> CheckedShardings(const std::vector<ShardingInput>& given,
                                                       std::string_view key) {
  std::vector<Sharding> shardings;
  for (const ShardingInput& input : given) {
    if (!input.sharding.ok())
      return WithContext(Cat(key, "[", shardings.size(), "]"), input.sharding.status());
    shardings.push_back(*input.sharding);
  }
  return shardings;
}

}  // namespace

absl::StatusOr<HloModule> LoadHloSource(const HloSource& source, const StepContext& context) {
  if (const auto* path = std::get_if<std::string>(&source))
    return LoadHlo(std::filesystem::path(context.folder) / *path);
  return HloModule::Parse(Join(std::get<std::vector<std::string>>(source), "\n"),
                          "the step's module");
}

absl::StatusOr<HloArrays> HloArrays::Read(const HloInput& input, const StepContext& context,
                                          const HloModule& module) {
  HloArrays arrays;
  if (input.inputs) {
    PODSIM_ASSIGN_OR_RETURN(arrays.inputs_, InputsByDevice(*input.inputs, context));
    return arrays;
  }
  if (input.unsharded) {
    PODSIM_ASSIGN_OR_RETURN(arrays.unsharded_, LoadHloSource(*input.unsharded, context));
  }
  if (input.global_inputs) {
    std::vector<const TensorLiteral*> literals;
    for (const TensorLiteral& literal : *input.global_inputs) literals.push_back(&literal);
    const auto name = [](size_t i) { return Cat("global_inputs[", i, "]"); };
    PODSIM_ASSIGN_OR_RETURN(arrays.global_inputs_, MaterializeAll(literals, context, name));
  } else if (arrays.unsharded_) {
    PODSIM_ASSIGN_OR_RETURN(arrays.global_inputs_, RandomInputs(*arrays.unsharded_, context.seed));
  } else {
    return arrays;
  }
  PODSIM_ASSIGN_OR_RETURN(const auto shardings,
                          CheckedShardings(input.input_shardings, "input_shardings"));
  PODSIM_ASSIGN_OR_RETURN(arrays.inputs_, SplitInputs(module, arrays.global_inputs_, shardings));
  return arrays;
}

absl::Status HloArrays::CheckOutputs(const HloInput& input, const StepContext& context,
                                     HloResult& result) const {
  if (!unsharded_) return absl::OkStatus();
  PODSIM_ASSIGN_OR_RETURN(const auto shardings,
                          CheckedShardings(input.output_shardings, "output_shardings"));
  // No fault and no limit on memory reaches the one device.
  Cluster cluster(Topology::Preset("cpu-1"), *context.devices);
  const absl::StatusOr<HloResult> alone =
      RunHlo(cluster, *unsharded_, {.inputs = {{global_inputs_}}});
  if (!alone.ok()) return WithContext("the unsharded module", alone.status());
  PODSIM_ASSIGN_OR_RETURN(const std::vector<int> matched,
                          CompareOutputs(result, alone->outputs[0], shardings));
  if (!matched.empty()) {
    result.warnings.push_back(
        Cat("the module does not say which device holds which tile of output ", Ranges(matched),
            ", so tiles that changed places would go unnoticed. \"output_shardings\" settles it"));
  }
  return absl::OkStatus();
}

}  // namespace podsim
