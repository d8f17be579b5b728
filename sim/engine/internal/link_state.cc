#include "podsim/sim/engine/internal/link_state.h"

namespace podsim {

Rate LinkState::RateOf(double bytes_per_second) {
  return std::clamp<Rate>(SaturatingRound(bytes_per_second * 1000), 1, kSaturated / 2);
}

void LinkState::Reset(const Topology& topology) {
  channels.clear();
  channels.reserve(2 * topology.links().size());
  for (const Link& link : topology.links()) {
    const Rate rate = RateOf(link.bandwidth);
    channels.push_back({rate, link.latency.count()});
    channels.push_back({link.one_way ? 0 : rate, link.latency.count()});
  }
  is_dead.assign(topology.device_count(), false);
  severed.clear();
  partitions.clear();
  has_outage = false;
  will_heal = false;
  ++epoch;
}

bool LinkState::Separates(int a, int b) const {
  return std::count(severed.begin(), severed.end(), std::pair(std::min(a, b), std::max(a, b))) >
             0 ||
         std::any_of(partitions.begin(), partitions.end(),
                     [&](const std::vector<bool>& inside) { return inside[a] != inside[b]; });
}

}  // namespace podsim
