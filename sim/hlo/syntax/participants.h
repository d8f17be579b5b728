// Which of a module's devices take part in a collective. A device's *position* is its replica
// times the number of partitions, plus its partition.

#pragma once

#include <string_view>

#include "podsim/sim/hlo/syntax/syntax.h"
#include "podsim/sim/sharding/device_mesh.h"

namespace podsim {

// The collective that an opcode is or starts, such as "all-reduce". Empty for any other.
std::string_view CollectiveOpcode(std::string_view opcode);

struct HloDevices {
  // Older modules do not say, and then their groups and shardings do. If nothing does, a module
  // that communicates takes the `offered` number.
  static HloDevices Of(const HloSyntax& module, int offered);

  int count() const { return replicas * partitions; }
  // The op's groups or pairs as positions, by which of XLA's four modes it is in.
  DeviceGroups Positions(const HloSyntax& module, const HloInstruction& op,
                         DeviceGroups groups) const;

  int replicas = 1;
  int partitions = 1;
};

}  // namespace podsim
