#include "podsim/sim/engine/core/bulk_flow.h"

#include <algorithm>

#include "podsim/sim/base/support/check.h"

namespace podsim {
namespace {

// All reach each other if all reach the first and it reaches them, unless a fault parts just two.
std::optional<std::pair<int, int>> FirstCutOffPair(const BulkTraffic& traffic, Router& router,
                                                   const LinkState& links) {
  Route route;
  for (const auto& [from, to] : traffic.pairs) {
    if (!router.Find(from, to, route)) return std::pair(from, to);
  }
  for (const int device : traffic.everyone) {
    const int first = traffic.everyone[0];
    if (device == first) continue;
    if (!router.Find(first, device, route)) return std::pair(first, device);
    if (!router.Find(device, first, route)) return std::pair(device, first);
  }
  const auto takes_part = [&](int device) {
    return std::ranges::count(traffic.everyone, device) > 0;
  };
  for (const auto& [a, b] : links.severed) {
    if (takes_part(a) && takes_part(b)) return std::pair(a, b);
  }
  return std::nullopt;
}

}  // namespace

void BulkFlow::Start(Network& network) {
  if (traffic_.unreachable) {
    network.Start(traffic_.unreachable->first, traffic_.unreachable->second, 0, listener_, tag_);
    return;
  }
  PODSIM_CHECK(!traffic_.loads.empty());
  open_flows_ = std::ssize(traffic_.loads);
  for (const auto& [channel, bytes] : traffic_.loads)
    network.StartOnChannel(channel, bytes, traffic_.latency, this);
}

void BulkFlow::FlowEnded(uint64_t /*channel*/) {
  --open_flows_;
  if (open_flows_ > 0) return;
  if (has_failed_) {
    listener_->FlowFailed(tag_, blamed_.first, blamed_.second);
  } else {
    listener_->FlowEnded(tag_);
  }
}

// All its open flows fail in one instant.
void BulkFlow::FlowFailed(uint64_t channel, int /*from*/, int /*to*/) {
  has_failed_ = true;
  FlowEnded(channel);
}

std::optional<std::pair<int, int>> BulkFlow::FindCutOffPair(Router& router,
                                                            const LinkState& links) {
  if (epoch_ == links.epoch) return cut_off_;
  epoch_ = links.epoch;
  cut_off_ = FirstCutOffPair(traffic_, router, links);
  if (cut_off_) blamed_ = *cut_off_;
  return cut_off_;
}

}  // namespace podsim
