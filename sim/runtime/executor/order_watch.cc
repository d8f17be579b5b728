#include "podsim/sim/runtime/executor/order_watch.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace podsim {

void OrderWatch::Issued(int device, const Communicator& communicator, int64_t batch, int pc) {
  open_[device][communicator].push_back({batch, pc});
}

void OrderWatch::Ended(int device, const Communicator& communicator) {
  std::deque<Call>& calls = open_[device].at(communicator);
  calls.pop_front();
  if (calls.empty()) open_[device].erase(communicator);
}

int64_t OrderWatch::CountBefore(int device, const Communicator& other, const Communicator& ending,
                                bool with_group) const {
  const auto found = open_[device].find(other);
  if (found == open_[device].end()) return 0;
  const int64_t end = open_[device].at(ending).front().batch + (with_group ? 1 : 0);
  const std::deque<Call>& calls = found->second;
  return std::ranges::lower_bound(calls, end, {}, &Call::batch) - calls.begin();
}

// The device's communicators with open calls that may have a second member of `ending`. A device
// can have thousands of pairs open, and the two of a pair share only their own.
std::vector<Communicator> OrderWatch::SharedCandidates(int device,
                                                       const Communicator& ending) const {
  std::vector<Communicator> candidates;
  const OpenCalls& open = open_[device];
  auto next = open.begin();
  for (; next != open.end() && (!ending.is_pair() || !next->first.is_pair()); ++next)
    candidates.push_back(next->first);
  if (!ending.is_pair()) return candidates;
  next = open.lower_bound(
      Communicator::OfPair(ending.low, ending.high, std::numeric_limits<int>::min()));
  for (; next != open.end() && next->first.low == ending.low && next->first.high == ending.high;
       ++next)
    candidates.push_back(next->first);
  return candidates;
}

std::optional<OppositeOrders> OrderWatch::Check(const Communicator& ending) const {
  // For each other communicator: the most calls that a member issued first, and that member.
  std::map<Communicator, std::pair<int64_t, int>> leaders;
  const std::vector<int> members = ending.Members();
  for (const int device : members) {
    for (const Communicator& other : SharedCandidates(device, ending)) {
      const int64_t before = CountBefore(device, other, ending, /*with_group=*/false);
      if (before > 0 && before > leaders[other].first) leaders[other] = {before, device};
    }
  }
  for (const auto& [other, leader] : leaders) {
    const auto& [most, device] = leader;
    for (const int peer : ending.is_pair() ? members : other.Members()) {
      if (!other.Has(peer) || !ending.Has(peer)) continue;
      if (CountBefore(peer, other, ending, /*with_group=*/true) >= most) continue;
      return OppositeOrders{.device = device,
                            .pc = open_[device].at(ending).front().pc,
                            .other_pc = open_[device].at(other)[most - 1].pc,
                            .peer = peer,
                            .peer_pc = open_[peer].at(ending).front().pc};
    }
  }
  return std::nullopt;
}

}  // namespace podsim
