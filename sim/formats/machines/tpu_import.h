// What the importers of TPU slices share.

#pragma once

#include <array>
#include <vector>

#include "podsim/sim/formats/support/printout.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

struct ListedTpu {
  int id = 0;
  int host = 0;
  int slice = 0;
  std::array<int, 3> chip = {};
  int core = 0;

  auto operator<=>(const ListedTpu&) const = default;
};

// `tpus` come host by host, each host's in TensorFlow's order. Refuses a slice with a hole.
// `may_split_megacore` says whether such files show a v4's or v5p's two cores as two devices.
TopologySpec SlicesOf(const std::vector<ListedTpu>& tpus, bool may_split_megacore,
                      Printout& printout);

}  // namespace podsim
