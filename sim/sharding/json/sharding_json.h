// The JSON forms of shardings, meshes and groups.
#pragma once

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/sharding/sharding.h"

namespace podsim {

struct ShardingInput {
  // A malformed sharding is a refusal, not bad input.
  absl::StatusOr<Sharding> sharding = Sharding();
  // Whether it is JAX's form with `device_ids`.
  bool names_ids = false;
};

template <>
struct Codec<ShardingInput> {
  PODSIM_CODEC_FUNCTIONS(ShardingInput);
};

// A list of lists, XLA's text, or a mesh and some of its axes.
template <>
struct Codec<absl::StatusOr<DeviceGroups>> {
  PODSIM_CODEC_FUNCTIONS(absl::StatusOr<DeviceGroups>);
};

template <>
struct Table<DeviceMesh> {
  static constexpr std::string_view kName = "mesh";
  static Fields<DeviceMesh> Make();
};

}  // namespace podsim
