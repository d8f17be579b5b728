// The contents of topologies/tpu.json, and which slices exist.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/topology/topology.h"

namespace podsim {

// Chips along x, y and z.
using SliceShape = std::array<int, 3>;

struct TpuChip {
  double ici = 0;
  // Between the two cores, where they are dies with a memory each.
  std::optional<double> die_to_die;
  double pcie = 0;
  double network = 0;
};

// What XLA's collectives add to the links.
struct TpuCollectives {
  Duration launch_overhead{0};
  Duration hop_latency{0};
  // Shares of a link that carry data: for rings, for sends and all-to-all, and between slices.
  double efficiency = 1;
  double message_efficiency = 1;
  double network_efficiency = 1;
};

struct TpuGeneration {
  // In presets; the first is the usual one.
  std::vector<std::string> names;
  // JAX's device_kind; presets use the first.
  std::vector<std::string> kinds;
  int devices_per_chip = 1;
  // TensorCores, which the number in a Cloud name counts.
  int cores_per_chip = 1;
  std::vector<std::vector<int>> shapes;
  // Beyond `shapes`, a slice is any box of up to this many 4x4x4 cubes.
  int most_cubes = 0;
  bool sides_ascend = false;
  // The length at which an axis of a flat slice wraps round.
  int wraps_at = 0;
  int most_chips_on_one_host = 4;
  DeviceFigures device;
  TpuChip chip;
  TpuCollectives collectives;

  CollectiveModel LibraryModel() const;
  bool Wraps(const SliceShape& shape, int axis) const;
  // `size` is a count of TensorCores ("128") or a shape ("4x4x8").
  absl::StatusOr<SliceShape> FindSlice(std::string_view size) const;
};

const std::vector<TpuGeneration>& TpuGenerations();
// Null for a kind that is no TPU's.
const TpuGeneration* GenerationOfKind(std::string_view kind);

}  // namespace podsim
