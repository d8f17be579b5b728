// The TPUs of one slice, as TensorFlow sees them.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"

#include "podsim/sim/topology/topology.h"
#include "podsim/sim/tpu/tpu_mesh.h"

namespace podsim {

struct TpuSystem {
  // A device of the first host.
  int leader = 0;
  // Device indices, by task and then by number. Every task has as many.
  std::vector<std::vector<int>> tasks;

  // TPU hosts are those that list `marker`:0. Where another type has the cores, they are the hosts
  // that list its device 0.
  static absl::StatusOr<TpuSystem> Find(const Topology& topology, int slice, std::string marker);

  // The smallest mesh around the TPUs' coords.
  absl::StatusOr<TpuMesh> DefaultMesh(const Topology& topology) const;
};

// A mesh whose TPUs have distinct places within its bounds.
class CheckedMesh {
 public:
  static absl::StatusOr<CheckedMesh> Check(const TpuMesh& mesh);

  const CoreCoords& shape() const { return shape_; }
  // By task, and then by number.
  const std::vector<CoreCoords>& cores() const { return cores_; }
  // The position in cores(), or a refusal that continues a sentence about the coords.
  absl::StatusOr<int> CoreAt(const CoreCoords& at) const;

 private:
  bool Contains(const CoreCoords& at) const;

  CoreCoords shape_{};
  std::vector<CoreCoords> cores_;
  absl::flat_hash_map<CoreCoords, int> positions_;
};

// The nth four of a flat list.
inline CoreCoords CoordsAt(const std::vector<int>& flat, size_t n) {
  return {flat[4 * n], flat[(4 * n) + 1], flat[(4 * n) + 2], flat[(4 * n) + 3]};
}

}  // namespace podsim
