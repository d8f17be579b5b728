// The life of a flow. Rates are worked out in network_sharing.cc.
//
//   Start -> kWaiting -> kDraining -> FlowEnded
//         -> kParked, until LinksChanged finds it a route
//         -> kFailing -> FlowFailed
//
// A flow whose route breaks is launched again with the bytes that it has left. Flows live in the
// slots of a vector, so a reference to one does not survive a call that may start another.
#include "podsim/sim/engine/internal/network.h"

#include <algorithm>
#include <bit>

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/random.h"

namespace podsim {
Network::Network(Router& router, const LinkState& links)
    : router_(router), links_(links), channels_(links.channels.size()) {}

int Network::NewFlow() {
  if (free_.empty()) {
    flows_.emplace_back();
    return static_cast<int>(flows_.size()) - 1;
  }
  const int index = free_.back();
  free_.pop_back();
  return index;
}

void Network::Start(int from, int to, int64_t bytes, FlowListener* listener, uint64_t tag) {
  ++started_;
  const int index = NewFlow();
  Flow& flow = flows_[index];
  flow.left = static_cast<double>(bytes) * kRatePicosPerByte;
  flow.listener = listener;
  flow.tag = tag;
  flow.from = from;
  flow.to = to;
  flow.channel = kNoChannel;
  Launch(index, bytes);
}

void Network::StartOnChannel(int channel, int64_t bytes, Picos latency, FlowListener* listener) {
  ++started_;
  const int index = NewFlow();
  Flow& flow = flows_[index];
  flow.left = static_cast<double>(bytes) * kRatePicosPerByte;
  flow.listener = listener;
  flow.tag = channel;
  flow.from = router_.target_of(ReverseOf(channel));
  flow.to = router_.target_of(channel);
  flow.channel = channel;
  flow.latency = latency;
  Launch(index, bytes);
}

std::optional<std::pair<int, int>> Network::FindRoute(Flow& flow) {
  if (flow.channel != kNoChannel) {
    const auto cut_off =
        links_.has_outage ? flow.listener->FindCutOffPair(router_, links_) : std::nullopt;
    if (cut_off) return cut_off;
    flow.route = {flow.channel};
  } else {
    if (!router_.Find(flow.from, flow.to, flow.route)) return std::pair(flow.from, flow.to);
    if (links_.has_outage) router_.FindUsual(flow.from, flow.to, flow.route);
    flow.latency = links_.LatencyOf(flow.route);
  }
  flow.hops = static_cast<int>(flow.route.size());
  if (links_.has_outage && links_.Blocks(flow.route)) TakeDetour(flow);
  return std::nullopt;
}

// The flow keeps its share of its usual channels, and at least their latency. Otherwise a cut could
// move it off a busy link or onto a wider one, and the machine would gain by the fault.
//
// A channel that ends at a dead device has no detour, though the devices that matter are joined
// some other way. Its share then stands for that way.
void Network::TakeDetour(Flow& flow) {
  const Route usual = flow.route;
  router_.FindDetour(flow.from, flow.to, flow.route);
  flow.hops = static_cast<int>(flow.route.size());
  flow.latency = std::max(flow.latency, links_.LatencyOf(flow.route));
  for (const int channel : usual) {
    if (std::ranges::count(flow.route, channel) == 0) flow.route.push_back(channel);
  }
}

void Network::Launch(int index, int64_t bytes) {
  Flow* flow = &flows_[index];
  flow->rate = 0;
  flow->launched = now_;
  flow->since = now_;
  flow->due = now_;
  flow->bytes = bytes;
  flow->is_queued = false;
  if (const std::optional<std::pair<int, int>> cut_off = FindRoute(*flow)) {
    const bool has_dead_end = links_.is_dead[cut_off->first] || links_.is_dead[cut_off->second];
    flow->hops = 0;
    flow->route.clear();
    if (links_.will_heal && !has_dead_end) {
      flow->phase = Phase::kParked;
    } else {
      flow->phase = Phase::kFailing;
      Enqueue(index);
    }
    return;
  }
  flow->phase = Phase::kWaiting;
  flow->due = Later(now_, flow->latency);
  for (int hop = 0; hop < std::ssize(flow->route); ++hop) {
    const int channel = flow->route[hop];
    if (channels_[channel].claim != kUnclaimed) {
      on_claim_conflict(channels_[channel].claim);
      // The claim has turned into flows, which may have moved this one in memory.
      flow = &flows_[index];
    }
    ++channels_[channel].users;
    AddCarried(channel, hop < flow->hops ? bytes : 0);
  }
  Enqueue(index);
}

void Network::Enqueue(int index) {
  flows_[index].is_queued = true;
  queue_.Push(flows_[index].due, index);
}

Picos Network::NextTime() {
  while (!queue_.empty()) {
    const Flow& flow = flows_[queue_.first()];
    const bool is_current = flow.is_queued && flow.due == queue_.first_time();
    if (is_current) return flow.due;
    queue_.Pop();
  }
  return kNever;
}

void Network::Advance(Picos time) {
  now_ = time;
  while (NextTime() == now_) {
    const int index = queue_.first();
    queue_.Pop();
    Flow& flow = flows_[index];
    flow.is_queued = false;
    const bool has_data_to_drain =
        flow.phase == Phase::kWaiting && flow.left > 0 && !flow.route.empty();
    if (has_data_to_drain) {
      BeginDraining(index);
    } else {
      End(index);
    }
  }
}

void Network::End(int index) {
  const Flow& flow = flows_[index];
  const bool has_failed = flow.phase == Phase::kFailing;
  if (on_delivery && !has_failed && flow.hops > 0) {
    const bool joins_devices = flow.channel == kNoChannel;
    on_delivery({joins_devices ? flow.from : -1,
                 joins_devices ? flow.to : -1,
                 {flow.route.begin(), flow.route.begin() + flow.hops},
                 flow.bytes,
                 Duration(flow.launched),
                 Duration(now_)});
  }
  // The slot keeps its contents until a new flow takes it.
  Remove(index);
  if (has_failed) {
    flow.listener->FlowFailed(flow.tag, flow.from, flow.to);
  } else {
    flow.listener->FlowEnded(flow.tag);
  }
}

// A flow that has its channels to itself needs no solver. Any other gets its rate in Settle.
void Network::BeginDraining(int index) {
  Flow& flow = flows_[index];
  flow.phase = Phase::kDraining;
  flow.since = now_;
  Rate narrowest = kSaturated;
  bool is_alone = true;
  for (const int channel : flow.route) {
    auto& flows = channels_[channel].flows;
    flows.push_back(index);
    narrowest = std::min(narrowest, links_.channels[channel].capacity);
    if (flows.size() > 1) {
      is_alone = false;
      MarkDirty(channel);
    }
  }
  if (is_alone) {
    SetRate(flow, narrowest);
    Enqueue(index);
  }
}

// Erasing flows from a shared channel one by one would be quadratic, so Settle erases all of an
// instant's at once. Until then their slots cannot be reused.
void Network::Remove(int index) {
  Flow& flow = flows_[index];
  bool is_still_listed = false;
  for (const int number : flow.route) {
    Channel& channel = channels_[number];
    --channel.users;
    if (flow.phase != Phase::kDraining) continue;
    if (channel.flows.size() == 1) {
      channel.flows.pop_back();
    } else {
      is_still_listed = true;
      MarkDirty(number);
    }
  }
  flow.phase = Phase::kFree;
  flow.is_queued = false;
  if (is_still_listed) {
    free_after_settle_.push_back(index);
  } else {
    free_.push_back(index);
  }
}

void Network::MarkDirty(int channel) {
  if (channels_[channel].is_dirty) return;
  channels_[channel].is_dirty = true;
  dirty_.push_back(channel);
}

bool Network::NeedsNewRoute(const Flow& flow) {
  if (flow.phase == Phase::kParked) return true;
  if (!links_.has_outage) return false;
  const bool is_cut_off = flow.channel == kNoChannel
                              ? links_.is_dead[flow.from] || links_.Separates(flow.from, flow.to)
                              : flow.listener->FindCutOffPair(router_, links_).has_value();
  return is_cut_off || links_.Blocks({flow.route.begin(), flow.route.begin() + flow.hops});
}

void Network::LinksChanged() {
  channels_.resize(links_.channels.size());
  std::vector<Flow> displaced;
  for (int index = 0; index < std::ssize(flows_); ++index) {
    Flow& flow = flows_[index];
    if (flow.phase == Phase::kFree || flow.phase == Phase::kFailing) continue;
    if (NeedsNewRoute(flow)) {
      displaced.push_back(flow);
      Remove(index);
    } else if (flow.phase == Phase::kDraining) {
      for (const int channel : flow.route) MarkDirty(channel);
    }
  }
  for (Flow& flow : displaced) {
    flow.left = LeftOf(flow);
    const int index = NewFlow();
    flows_[index] = flow;
    Launch(index, SaturatingRound(flow.left / kRatePicosPerByte));
  }
}

Traffic Network::Carried() const {
  Traffic traffic;
  traffic.reserve(used_channels_.size());
  for (const int channel : used_channels_)
    traffic.emplace_back(channel, channels_[channel].carried);
  return traffic;
}

void Network::AddCarried(int channel, int64_t bytes) {
  int64_t& carried = channels_[channel].carried;
  if (carried == kNeverUsed) {
    used_channels_.push_back(channel);
    carried = 0;
  }
  carried = SaturatingAdd(carried, bytes);
}

bool Network::Claim(const Traffic& traffic, int claim) {
  PODSIM_CHECK(claim != kUnclaimed);
  for (const auto& [channel, bytes] : traffic) {
    const bool is_idle = channels_[channel].users == 0 && channels_[channel].claim == kUnclaimed;
    if (!is_idle) return false;
  }
  for (const auto& [channel, bytes] : traffic) channels_[channel].claim = claim;
  return true;
}

void Network::Release(const Traffic& traffic) {
  for (const auto& [channel, bytes] : traffic) channels_[channel].claim = kUnclaimed;
}

void Network::Adopt(Network& other) {
  for (const Flow& flow : other.flows_) {
    if (flow.phase == Phase::kFree) continue;
    const int index = NewFlow();
    flows_[index] = flow;
    flows_[index].visit = 0;
    for (const int channel : flow.route) {
      ++channels_[channel].users;
      if (flow.phase == Phase::kDraining) channels_[channel].flows.push_back(index);
    }
    if (flow.is_queued) Enqueue(index);
  }
  for (const auto& [channel, bytes] : other.Carried()) AddCarried(channel, bytes);
  other.Clear(0);
}

void Network::Clear(Picos time) {
  channels_.resize(links_.channels.size());
  for (const int channel : used_channels_) channels_[channel] = {};
  used_channels_.clear();
  flows_.clear();
  free_.clear();
  free_after_settle_.clear();
  dirty_.clear();
  while (!queue_.empty()) queue_.Pop();
  now_ = time;
}

// A sum, so that it does not depend on which slots the flows have.
uint64_t Network::Fingerprint(const FlowListener* listener) const {
  const bool takes_all = listener == nullptr;
  uint64_t sum = 0;
  for (const Flow& flow : flows_) {
    if (flow.phase == Phase::kFree) continue;
    if (!takes_all && flow.listener != listener) continue;
    uint64_t hash = Mix(flow.from, flow.to);
    hash = Mix(hash, static_cast<uint64_t>(flow.phase));
    hash = Mix(hash, std::bit_cast<uint64_t>(flow.left));
    hash = Mix(hash, flow.rate);
    hash = Mix(hash, now_ - flow.since);
    sum += Mix(hash, takes_all ? 0 : flow.tag);
  }
  return sum;
}

void Network::Postpone(const FlowListener* listener, Picos delay) {
  for (int index = 0; index < std::ssize(flows_); ++index) {
    Flow& flow = flows_[index];
    if (flow.phase == Phase::kFree || flow.listener != listener) continue;
    flow.since = Later(flow.since, delay);
    flow.due = Later(flow.due, delay);
    if (flow.is_queued) Enqueue(index);
  }
}

}  // namespace podsim
