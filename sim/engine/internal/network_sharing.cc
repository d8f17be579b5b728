// Max-min fair rates, by progressive filling.
//
// Flows and the channels that they share form a graph. A flow's rate depends only on its connected
// component, so Settle solves just the components that hold a channel where something changed.
//
// To solve one, imagine all its rates rising together from 0. The first channels to fill are those
// with the least capacity for each flow: the bottlenecks. Their flows are fixed at that rate, which
// is taken from the spare capacity of their other channels. The remaining flows rise further, until
// all are fixed. For example, if a and b share a channel of 10, and b and c one of 30, then a and b
// get 5, and c gets 25.
#include <algorithm>

#include "podsim/sim/engine/internal/network.h"

namespace podsim {

void Network::Settle() {
  if (dirty_.empty()) return;
  ++solve_;
  const auto has_gone = [&](int index) { return flows_[index].phase == Phase::kFree; };
  for (const int number : dirty_) {
    auto& flows = channels_[number].flows;
    channels_[number].is_dirty = false;
    flows.erase(std::remove_if(flows.begin(), flows.end(), has_gone), flows.end());
  }
  for (const int number : dirty_) {
    const auto& flows = channels_[number].flows;
    if (flows.empty()) continue;
    const bool is_solved = flows_[flows[0]].visit == solve_;
    if (is_solved) continue;
    GatherComponent(number);
    ShareComponent();
    EnqueueEarliest();
  }
  dirty_.clear();
  free_.insert(free_.end(), free_after_settle_.begin(), free_after_settle_.end());
  free_after_settle_.clear();
}

// Adds a channel and its flows, unless they are there already.
inline void Network::AddToComponent(int number) {
  Channel& channel = channels_[number];
  if (channel.visit == solve_) return;
  channel.visit = solve_;
  channel.spare = links_.channels[number].capacity;
  channel.unfixed = static_cast<int>(channel.flows.size());
  component_channels_.push_back(number);
  for (const int index : channel.flows) {
    if (flows_[index].visit == solve_) continue;
    flows_[index].visit = solve_;
    component_flows_.push_back(index);
  }
}

// A breadth-first search, with `component_flows_` for its queue. A channel that a flow has to
// itself can be a bottleneck only if it is that flow's narrowest, so the others are left out.
void Network::GatherComponent(int channel) {
  component_flows_.clear();
  component_channels_.clear();
  AddToComponent(channel);
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
  for (size_t next = 0; next < component_flows_.size(); ++next) {
    Flow& flow = flows_[component_flows_[next]];
    flow.is_fixed = false;
    Rate least_width = kSaturated;
    int narrowest_channel = 0;
    for (const int number : flow.route) {
      const bool is_shared = channels_[number].flows.size() > 1;
      if (is_shared) AddToComponent(number);
      // Orders channels by capacity, and among equals puts a shared one first.
      const Rate width = (2 * links_.channels[number].capacity) - (is_shared ? 1 : 0);
      if (width < least_width) {
        least_width = width;
        narrowest_channel = number;
      }
    }
    AddToComponent(narrowest_channel);
    solver_steps_ += std::ssize(flow.route);
  }
}

// Also drops from the component the channels whose flows are all fixed.
inline Rate Network::FindBottlenecks() {
  Rate least_share = kSaturated;
  size_t kept = 0;
  for (const int number : component_channels_) {
    const Channel& channel = channels_[number];
    if (channel.unfixed == 0) continue;
    component_channels_[kept] = number;
    ++kept;
    // Most channels have one flow, and a division is slow.
    const Rate share = channel.unfixed == 1 ? channel.spare : channel.spare / channel.unfixed;
    if (share < least_share) {
      least_share = share;
      bottlenecks_.clear();
    }
    if (share == least_share) bottlenecks_.push_back(number);
  }
  component_channels_.resize(kept);
  solver_steps_ += static_cast<int64_t>(kept);
  return least_share;
}

inline void Network::FixRate(Flow& flow, Rate rate) {
  flow.is_fixed = true;
  if (flow.rate != rate) SetRate(flow, rate);
  for (const int number : flow.route) {
    Channel& channel = channels_[number];
    const bool is_in_component = channel.visit == solve_;
    if (!is_in_component) continue;
    channel.spare -= rate;
    --channel.unfixed;
  }
}

// All channels that fill at one rate are fixed together, so that the result does not depend on
// their order.
void Network::ShareComponent() {
  // At a rate of 0, a flow would never end.
  constexpr Rate kLeastRate = 1;
  while (true) {
    const Rate least_share = FindBottlenecks();
    if (component_channels_.empty()) return;
    const Rate rate = std::max(least_share, kLeastRate);
    for (const int bottleneck : bottlenecks_) {
      for (const int index : channels_[bottleneck].flows) {
        if (!flows_[index].is_fixed) FixRate(flows_[index], rate);
      }
    }
  }
}

// Only a change of rate rounds `left`, so other traffic that leaves the rate alone leaves no trace.
void Network::SetRate(Flow& flow, Rate rate) const {
  flow.left = LeftOf(flow);
  flow.rate = rate;
  flow.since = now_;
  flow.due = Later(now_, SaturatingRound(flow.left / static_cast<double>(rate)));
  flow.is_queued = false;
}

// The later flows need no entry yet: when the earliest end, the component is solved again.
void Network::EnqueueEarliest() {
  Picos earliest = kNever;
  for (const int index : component_flows_) earliest = std::min(earliest, flows_[index].due);
  for (const int index : component_flows_) {
    if (flows_[index].due == earliest && !flows_[index].is_queued) Enqueue(index);
  }
}

}  // namespace podsim
