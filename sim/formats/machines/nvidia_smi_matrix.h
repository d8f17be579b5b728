// The matrix that `nvidia-smi topo -m` prints. A cell says how two devices are joined: by so many
// NVLinks, or by a path through the PCIe tree that crosses a bridge, a socket or more.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "podsim/sim/formats/support/printout.h"

namespace podsim {

// The most that a path crosses.
enum class SmiPath : uint8_t {
  kSelf,
  kOneBridge,
  kBridges,
  kHostBridge,
  kNumaNode,
  kSystem,
  kNvLink
};

struct SmiCell {
  SmiPath path = SmiPath::kSelf;
  int nvlinks = 0;

  bool operator==(const SmiCell&) const = default;
};

// The GPUs come first, and then the NICs.
struct SmiMatrix {
  int gpus = 0;
  std::vector<std::string> names;
  // A paste may lack the rows of the NICs. The GPUs' rows hold what matters of them.
  std::map<int, std::vector<SmiCell>> rows;
  std::map<int, std::string> cpu_affinity;

  int size() const { return static_cast<int>(names.size()); }
  bool operator==(const SmiMatrix&) const = default;
};

// Empty if the text has none. Throws BadInput for one that is damaged.
std::optional<SmiMatrix> FindSmiMatrix(const Printout& printout);

}  // namespace podsim
