// The whole arrays of a partitioned module, of which each device has a tile. With these a module
// can be compared with its form for one device:
//
//   HloResult sharded = *RunHlo(pod, module, {.inputs = *SplitInputs(module, inputs)});
//   HloResult alone = *RunHlo(cpu, unsharded, {.inputs = {{inputs}}});
//   absl::Status agrees = CompareOutputs(sharded, alone.outputs[0]).status();
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/hlo/hlo_module.h"
#include "podsim/sim/lowering/run_hlo.h"
#include "podsim/sim/sharding/sharding.h"

namespace podsim {

// A tensor for each parameter: floats in [-1, 1], and integers that are 0 or 1.
absl::StatusOr<std::vector<Tensor>> RandomInputs(const HloModule& module, uint64_t seed);

// As [position][parameter]. Without `shardings`, those of the module's parameters serve.
absl::StatusOr<std::vector<std::vector<Tensor>>> SplitInputs(
    const HloModule& module, const std::vector<Tensor>& inputs,
    const std::vector<Sharding>& shardings = {});

// Refuses with kResultsDiffer, and names the first output and tile that differ.
//
// A module's text does not say which device holds which tile of an output. Without `shardings`, a
// device is taken to hold the tile that is nearest to what it has, and the result lists the outputs
// that were matched so.
absl::StatusOr<std::vector<int>> CompareOutputs(const HloResult& sharded,
                                                const std::vector<Tensor>& wholes,
                                                const std::vector<Sharding>& shardings = {});

}  // namespace podsim
