// Many transfers at once, timed by the load that they put on each link.
//
// An all-to-all of N devices has N^2 transfers, but only as many loads as there are links. So each
// channel gets one flow, with all the bytes that cross it, and the whole ends with the last of
// them. On idle links that takes the longest route's latency, and then the busiest link's time. The
// flows contend with other traffic and meet faults as any others do.

#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "podsim/sim/engine/core/link_state.h"
#include "podsim/sim/engine/core/picos.h"
#include "podsim/sim/engine/core/router.h"
#include "podsim/sim/engine/internal/network.h"

namespace podsim {

// Devices are indices.
struct BulkTraffic {
  // Not empty, unless `unreachable` is set.
  Traffic loads;
  Picos latency = 0;
  // Who sends to whom: each of `everyone` to all the others, and the first of a pair to the second.
  std::vector<int> everyone;
  std::vector<std::pair<int, int>> pairs;
  // Two of them that not even the healthy machine joins.
  std::optional<std::pair<int, int>> unreachable;
};

// Tells its listener once, as a single flow does. It must live until then, and so must `traffic`.
class BulkFlow final : private FlowListener {
 public:
  BulkFlow(const BulkTraffic& traffic, FlowListener* listener, uint64_t tag)
      : traffic_(traffic), listener_(listener), tag_(tag) {}

  void Start(Network& network);

 private:
  void FlowEnded(uint64_t channel) override;
  void FlowFailed(uint64_t channel, int from, int to) override;
  std::optional<std::pair<int, int>> FindCutOffPair(Router& router,
                                                    const LinkState& links) override;

  const BulkTraffic& traffic_;
  FlowListener* listener_;
  uint64_t tag_;
  int64_t open_flows_ = 0;
  // The answer of FindCutOffPair, and the link state that it is for.
  std::optional<std::pair<int, int>> cut_off_;
  int64_t epoch_ = -1;
  // The last pair that was cut off, and whether that has failed a flow.
  std::pair<int, int> blamed_;
  bool has_failed_ = false;
};

}  // namespace podsim
