// What the steps on sharded tensors share.
#pragma once

#include "podsim/sim/model/json/model_json.h"
#include "podsim/sim/scenario/steps/step.h"
#include "podsim/sim/sharding/json/sharding_json.h"

namespace podsim {

struct ShardedInput {
  std::optional<Shape> shape;
  std::optional<TensorLiteral> tensor;
  std::optional<std::vector<DeviceRef>> devices;

  static void Require(Json step) { RequireOneOf(step, "shape", "tensor"); }

  // With `dtype` if there is only a shape.
  absl::StatusOr<Tensor> MakeTensor(DType dtype, const StepContext& context) const;
  // By device id.
  absl::StatusOr<Tiles> TilesOf(const ShardingInput& input, const Shape& whole,
                                const Topology& topology,
                                const Backend& backend = Backend::Reference()) const;
};

template <typename Struct>
Fields<Struct> ShardedFields() {
  return {Optional<&ShardedInput::shape>("shape", "The whole tensor's shape."),
          Optional<&ShardedInput::tensor>("tensor", "In place of a shape, to get values too."),
          Optional<&ShardedInput::devices>(
              "devices", "The devices that the sharding numbers from 0. Default: all.")};
}

// Writes the member "tiles".
absl::Status WriteTiles(const Tiles& tiles, const std::vector<std::optional<Tensor>>& pieces,
                        const StepContext& context, JsonWriter& out);

}  // namespace podsim
