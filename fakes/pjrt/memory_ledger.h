// The memory of a pod's devices, in the order of the host's calls. A framework's runtime takes
// memory as it is called, and waits for earlier work to give some back. So whether a call fits does
// not depend on how far the devices have come.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"

#include "podsim/fakes/pjrt/element_type.h"
#include "podsim/sim/topology/topology.h"

namespace podsim::pjrt {

// What the shards of an array have in common.
struct ArrayFacts {
  ArrayType type;
  // On a device.
  int64_t bytes = 0;
  // For people, such as "a result of jit_step at train.py:12".
  std::string origin;
};

struct MemoryStats {
  int64_t in_use = 0;
  int64_t peak = 0;
  int64_t allocations = 0;
  int64_t largest_allocation = 0;
  std::optional<int64_t> limit;
};

// Devices are indices into the topology.
class MemoryLedger {
 public:
  // `gpu_fraction` is the share of a GPU's memory in JAX's pool.
  MemoryLedger(Topology topology, double gpu_fraction);

  const MemoryStats& stats(int device) const { return accounts_[device].stats; }
  bool Fits(int device, int64_t bytes) const;
  // The refusal of a request that does not fit. `who` asks, and `own_buffers` describe its largest.
  absl::Status OutOfMemory(int device, int64_t bytes, const std::string& who,
                           const std::vector<std::string>& own_buffers) const;

  // For memory that is given back at once.
  void Borrow(int device, int64_t bytes);
  // The facts must stay until they are removed.
  void Add(int device, const ArrayFacts& array);
  void Remove(int device, const ArrayFacts& array);

 private:
  struct Account {
    MemoryStats stats;
    // How many arrays there are of each.
    absl::flat_hash_map<const ArrayFacts*, int> arrays;
  };

  std::vector<std::string> DescribeLargestArrays(int device) const;

  Topology topology_;
  std::vector<Account> accounts_;
};

}  // namespace podsim::pjrt
