// Max-min fair rates, for each connected part of the flows that a change reaches.
#include "podsim/sim/engine/internal/network.h"

namespace podsim {

void Network::Settle() {
  if (dirty_.empty()) return;
  ++solve_;
  for (const int number : dirty_) {
    auto& flows = channels_[number].flows;
    channels_[number].is_dirty = false;
    flows.erase(std::remove_if(flows.begin(), flows.end(),
                               [&](int flow) { return flows_[flow].phase == Phase::kFree; }),
                flows.end());
  }
  for (const int number : dirty_) {
    const auto& flows = channels_[number].flows;
    if (flows.empty() || flows_[flows[0]].visit == solve_) continue;
    GatherFrom(number);
    Share();
    EnqueueEarliest();
  }
  dirty_.clear();
  free_.insert(free_.end(), free_after_settle_.begin(), free_after_settle_.end());
  free_after_settle_.clear();
}

// A channel that a flow has to itself matters only if it is that flow's narrowest.
void Network::GatherFrom(int channel) {
  part_flows_.clear();
  part_channels_.clear();
  const auto reach = [&](int number) {
    Channel& reached = channels_[number];
    if (std::exchange(reached.visit, solve_) == solve_) return;
    reached.spare = links_.channels[number].capacity;
    reached.unfixed = static_cast<int>(reached.flows.size());
    part_channels_.push_back(number);
    for (const int flow : reached.flows) {
      if (std::exchange(flows_[flow].visit, solve_) != solve_) part_flows_.push_back(flow);
    }
  };
  reach(channel);
  for (size_t done = 0; done < part_flows_.size();) {
    Flow& flow = flows_[part_flows_[done++]];
    flow.is_fixed = false;
    // Among equally narrow channels, a shared one binds first.
    Rate narrowest = kSaturated;
    int binding = 0;
    for (const int number : flow.route) {
      const bool is_shared = channels_[number].flows.size() > 1;
      if (is_shared) reach(number);
      const Rate width = (2 * links_.channels[number].capacity) - (is_shared ? 1 : 0);
      if (width >= narrowest) continue;
      narrowest = width;
      binding = number;
    }
    reach(binding);
    solver_steps_ += std::ssize(flow.route);
  }
}

// Progressive filling. All channels that fill at one level are fixed together, so that the result
// does not depend on their order.
void Network::Share() {
  while (true) {
    Rate level = kSaturated;
    size_t open = 0;
    for (const int number : part_channels_) {
      const Channel& channel = channels_[number];
      if (channel.unfixed == 0) continue;
      part_channels_[open++] = number;
      const Rate share = channel.unfixed == 1 ? channel.spare : channel.spare / channel.unfixed;
      if (share < level) bottlenecks_.clear();
      if (share <= level) bottlenecks_.push_back(number);
      level = std::min(level, share);
    }
    if (open == 0) return;
    part_channels_.resize(open);
    solver_steps_ += static_cast<int64_t>(open);
    level = std::max<Rate>(level, 1);
    for (const int bottleneck : bottlenecks_) {
      for (const int index : channels_[bottleneck].flows) {
        Flow& flow = flows_[index];
        if (std::exchange(flow.is_fixed, true)) continue;
        if (flow.rate != level) SetRate(flow, level);
        for (const int number : flow.route) {
          Channel& channel = channels_[number];
          if (channel.visit != solve_) continue;
          channel.spare -= level;
          --channel.unfixed;
        }
      }
    }
  }
}

// Only a change of rate rounds `left`, so other traffic that leaves the rate alone leaves no trace.
void Network::SetRate(Flow& flow, Rate rate) const {
  const double drained = static_cast<double>(flow.rate) * static_cast<double>(now_ - flow.since);
  flow.left = std::max(0.0, flow.left - drained);
  flow.rate = rate;
  flow.since = now_;
  flow.due = Later(now_, SaturatingRound(flow.left / static_cast<double>(rate)));
  flow.is_queued = false;
}

// When these end, the rest of the part is solved again.
void Network::EnqueueEarliest() {
  Picos earliest = kNever;
  for (const int flow : part_flows_) earliest = std::min(earliest, flows_[flow].due);
  for (const int flow : part_flows_) {
    if (flows_[flow].due == earliest && !flows_[flow].is_queued) Enqueue(flow);
  }
}

}  // namespace podsim
