// The life of a flow. Rates are worked out in network_sharing.cc.
#include "podsim/sim/engine/internal/network.h"

#include <bit>

#include "podsim/sim/base/support/random.h"

namespace podsim {
namespace {

// A byte, in rate times picoseconds.
constexpr double kByte = 1e15;

}  // namespace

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
  flow.left = static_cast<double>(bytes) * kByte;
  flow.listener = listener;
  flow.tag = tag;
  flow.from = from;
  flow.to = to;
  Launch(index, bytes);
}

void Network::Launch(int index, int64_t bytes) {
  Flow* flow = &flows_[index];
  flow->rate = 0;
  flow->launched = flow->since = flow->due = now_;
  flow->bytes = bytes;
  flow->is_queued = false;
  if (!router_.Find(flow->from, flow->to, flow->route)) {
    const bool waits = links_.will_heal && !links_.is_dead[flow->from] && !links_.is_dead[flow->to];
    flow->route.clear();
    flow->phase = waits ? Phase::kParked : Phase::kFailing;
    if (!waits) Enqueue(index);
    return;
  }
  flow->phase = Phase::kWaiting;
  for (size_t hop = 0; hop < flow->route.size(); ++hop) {
    const int channel = flow->route[hop];
    if (channels_[channel].claim >= 0) {
      on_trespass(channels_[channel].claim);
      flow = &flows_[index];
    }
    ++channels_[channel].users;
    AddCarried(channel, bytes);
    flow->due = Later(flow->due, links_.channels[channel].latency);
  }
  Enqueue(index);
}

void Network::Enqueue(int index) {
  flows_[index].is_queued = true;
  queue_.Push(flows_[index].due, index);
}

Picos Network::NextTime() {
  for (; !queue_.empty(); queue_.Pop()) {
    const Flow& flow = flows_[queue_.first()];
    if (flow.is_queued && flow.due == queue_.first_time()) return flow.due;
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
    if (flow.phase == Phase::kWaiting && flow.left > 0 && !flow.route.empty()) {
      BeginDraining(index);
      continue;
    }
    const bool failed = flow.phase == Phase::kFailing;
    if (on_delivery && !failed && !flow.route.empty()) {
      on_delivery({flow.from,
                   flow.to,
                   {flow.route.begin(), flow.route.end()},
                   flow.bytes,
                   Duration(flow.launched),
                   Duration(now_)});
    }
    Remove(index);
    failed ? flow.listener->FlowFailed(flow.tag, flow.from, flow.to)
           : flow.listener->FlowEnded(flow.tag);
  }
}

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
    if (flows.size() == 1) continue;
    is_alone = false;
    MarkDirty(channel);
  }
  if (!is_alone) return;
  SetRate(flow, narrowest);
  Enqueue(index);
}

void Network::Remove(int index) {
  Flow& flow = flows_[index];
  bool is_listed = false;
  for (const int number : flow.route) {
    Channel& channel = channels_[number];
    --channel.users;
    if (flow.phase != Phase::kDraining) continue;
    if (channel.flows.size() == 1) {
      channel.flows.pop_back();
    } else {
      is_listed = true;
      MarkDirty(number);
    }
  }
  flow.phase = Phase::kFree;
  flow.is_queued = false;
  (is_listed ? free_after_settle_ : free_).push_back(index);
}

void Network::MarkDirty(int channel) {
  if (!std::exchange(channels_[channel].is_dirty, true)) dirty_.push_back(channel);
}

void Network::LinksChanged() {
  channels_.resize(links_.channels.size());
  std::vector<Flow> displaced;
  for (int index = 0; index < std::ssize(flows_); ++index) {
    Flow& flow = flows_[index];
    if (flow.phase == Phase::kFree || flow.phase == Phase::kFailing) continue;
    const bool is_blocked = flow.phase == Phase::kParked || links_.is_dead[flow.from] ||
                            links_.Separates(flow.from, flow.to) ||
                            std::any_of(flow.route.begin(), flow.route.end(), [&](int channel) {
                              return links_.channels[channel].capacity == 0;
                            });
    if (is_blocked) {
      displaced.push_back(flow);
      Remove(index);
    } else if (flow.phase == Phase::kDraining) {
      for (const int channel : flow.route) MarkDirty(channel);
    }
  }
  for (Flow& flow : displaced) {
    flow.left = std::max(
        0.0, flow.left - (static_cast<double>(flow.rate) * static_cast<double>(now_ - flow.since)));
    const int index = NewFlow();
    flows_[index] = flow;
    Launch(index, SaturatingRound(flow.left / kByte));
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
  if (carried < 0) {
    used_channels_.push_back(channel);
    carried = 0;
  }
  carried = SaturatingAdd(carried, bytes);
}

bool Network::Claim(const Traffic& traffic, int claim) {
  for (const auto& [channel, bytes] : traffic) {
    if (channels_[channel].users > 0 || channels_[channel].claim >= 0) return false;
  }
  for (const auto& [channel, bytes] : traffic) channels_[channel].claim = claim;
  return true;
}

void Network::Release(const Traffic& traffic) {
  for (const auto& [channel, bytes] : traffic) channels_[channel].claim = -1;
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

uint64_t Network::Fingerprint(const FlowListener* listener) const {
  uint64_t sum = 0;
  for (const Flow& flow : flows_) {
    if (flow.phase == Phase::kFree || (listener != nullptr && flow.listener != listener)) continue;
    uint64_t hash = Mix(Mix(flow.from, flow.to), static_cast<uint64_t>(flow.phase));
    hash = Mix(Mix(hash, std::bit_cast<uint64_t>(flow.left)), flow.rate);
    sum += Mix(Mix(hash, now_ - flow.since), listener == nullptr ? 0 : flow.tag);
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
