#include "podsim/sim/runtime/collectives/library_schedules.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>
#include <memory>
#include <numeric>
#include <utility>

#include "podsim/sim/base/limits.h"

namespace podsim {
namespace {

// By lane.
using Orders = std::vector<std::vector<int>>;

// One ring's part in scattering sums, or in gathering them. Each place in it has `count` slots.
void AddRingEdges(const std::vector<int>& ring, int lane, int count, bool reduces,
                  TransferPattern& pattern) {
  const int size = static_cast<int>(ring.size());
  pattern.rounds = size - 1;
  for (int place = 0; place < size; ++place) {
    pattern.edges.push_back({.from = ring[place],
                             .to = ring[(place + 1) % size],
                             .lane = lane,
                             .chunk = reduces ? (place + size - 1) % size : place,
                             .chunks = size,
                             .chunk_step = size - 1,
                             .chunk_slots = count,
                             .reduces = reduces});
  }
}

// How many lanes enter and leave a domain by each of its members.
class GatewayLoads {
 public:
  // On the ends of a lane that goes round `ring` from the place `first`.
  int Of(const std::vector<int>& ring, int first) {
    return entering_[ring[first]] + leaving_[LastOf(ring, first)];
  }
  void Add(const std::vector<int>& ring, int first) {
    ++entering_[ring[first]];
    ++leaving_[LastOf(ring, first)];
  }

 private:
  static int LastOf(const std::vector<int>& ring, int first) {
    return ring[(first + ring.size() - 1) % ring.size()];
  }

  std::map<int, int> entering_;
  std::map<int, int> leaving_;
};

// Joins a ring of each domain into one ring through all members, for each lane. The lanes' entries
// are spread evenly over a domain's members. A lane enters each domain at the rank by which it left
// the one before, so it keeps to one rail.
Orders OrdersThrough(const std::vector<Domain>& domains, int most_rings) {
  int lanes = static_cast<int>(domains[0].rings.size());
  if (domains.size() > 1) lanes = std::min(most_rings, std::lcm(lanes, domains[0].size()));
  Orders orders(lanes);
  for (int number = 0; number < std::ssize(domains); ++number) {
    const Domain& domain = domains[number];
    const int size = domain.size();
    // Wired rings end at different members, so each starts where that spreads the load best.
    const bool balances_load = domains.size() > 1 && domain.rings.size() > 1;
    GatewayLoads loads;
    for (int lane = 0; lane < lanes; ++lane) {
      const std::vector<int>& ring = domain.rings[lane % domain.rings.size()];
      const int64_t rank_in_first_domain = int64_t{lane} * size / lanes;
      const int64_t entry_rank = (rank_in_first_domain + size - (number % size)) % size;
      const int entry = domain.rings[0][entry_rank];
      int first = static_cast<int>(std::ranges::find(ring, entry) - ring.begin());
      if (balances_load) {
        for (int other = 0; other < size; ++other) {
          if (loads.Of(ring, other) < loads.Of(ring, first)) first = other;
        }
      }
      loads.Add(ring, first);
      std::rotate_copy(ring.begin(), ring.begin() + first, ring.end(),
                       std::back_inserter(orders[lane]));
    }
  }
  return orders;
}

// A broadcast: each lane hands its data along its order.
void AddChains(const std::shared_ptr<Orders>& orders, Schedule& schedule) {
  for (int place = 1; place < schedule.members; ++place) {
    schedule.transfers += schedule.lanes;
    schedule.stages.emplace_back([orders, place, members = schedule.members] {
      TransferPattern pattern;
      for (const std::vector<int>& order : *orders) {
        const int lane = static_cast<int>(pattern.edges.size());
        pattern.edges.push_back(
            {.from = order[place - 1], .to = order[place], .lane = lane, .chunk_slots = members});
      }
      return Stage{std::move(pattern)};
    });
  }
}

// In a tree over 0..count-1 whose odd nodes are leaves, the parent of a node other than the root 0.
int ParentOf(int node, int count) {
  const int lowest_bit = node & -node;
  const int without_bit = node ^ lowest_bit;
  const int parent_in_full_tree = without_bit | (lowest_bit << 1);
  return parent_in_full_tree < count ? parent_in_full_tree : without_bit;
}

// The domain at a node of an even lane's tree, or of an odd one's. The second tree is the first
// mirrored or shifted, so that the leaves of one are the other's inner nodes.
int DomainAt(int node, int lane, int count) {
  if (lane % 2 == 0) return node;
  return count % 2 == 0 ? count - 1 - node : (node + 1) % count;
}

// Lanes 2r and 2r + 1 take ring r within domains, and the first and the second tree between them.
class DoubleTrees {
 public:
  explicit DoubleTrees(std::vector<Domain> domains)
      : domains_(std::move(domains)), count_(static_cast<int>(domains_.size())) {}

  int lanes() const { return 2 * static_cast<int>(domains_[0].rings.size()); }

  Stage Within(bool reduces) const {
    TransferPattern pattern;
    for (int lane = 0; lane < lanes(); ++lane) {
      for (int domain = 0; domain < count_; ++domain)
        AddRingEdges(Ring(domain, lane), lane, count_, reduces, pattern);
    }
    return {std::move(pattern)};
  }

  // The edges between the nodes whose lowest bit is `bit`, and their parents.
  Stage Between(int bit, bool is_up) const {
    TransferPattern pattern;
    for (int lane = 0; lane < lanes(); ++lane) {
      for (int node = bit; node < count_; node += 2 * bit) {
        const std::vector<int>& child = Ring(DomainAt(node, lane, count_), lane);
        const std::vector<int>& parent = Ring(DomainAt(ParentOf(node, count_), lane, count_), lane);
        const std::vector<int>& senders = is_up ? child : parent;
        const std::vector<int>& receivers = is_up ? parent : child;
        for (int place = 0; place < std::ssize(child); ++place) {
          pattern.edges.push_back({.from = senders[place],
                                   .to = receivers[place],
                                   .lane = lane,
                                   .first_slot = place * count_,
                                   .chunk_slots = count_,
                                   .reduces = is_up});
        }
      }
    }
    return {std::move(pattern)};
  }

 private:
  const std::vector<int>& Ring(int domain, int lane) const {
    return domains_[domain].rings[lane / 2 % domains_[domain].rings.size()];
  }

  std::vector<Domain> domains_;
  int count_;
};

// Domains of different sizes cannot pair their members off. So each lane has one leader in each
// domain, with a chain from it through the others, and the trees join the leaders. Each member of
// the largest domain leads two lanes.
class TreesOfLeaders {
 public:
  explicit TreesOfLeaders(std::vector<Domain> domains) : domains_(std::move(domains)) {
    for (const Domain& domain : domains_) {
      members_ += domain.size();
      largest_ = std::max(largest_, domain.size());
    }
  }

  int members() const { return members_; }
  int largest() const { return largest_; }
  int lanes() const { return 2 * largest_; }

  // To the nodes whose lowest bit is `bit`, from their parents.
  Stage DownTheTrees(int bit) const {
    const int count = static_cast<int>(domains_.size());
    TransferPattern pattern;
    for (int lane = 0; lane < lanes(); ++lane) {
      for (int node = bit; node < count; node += 2 * bit) {
        const Domain& parent = domains_[DomainAt(ParentOf(node, count), lane, count)];
        const Domain& child = domains_[DomainAt(node, lane, count)];
        pattern.edges.push_back(WholeLane(InChain(parent, lane, 0), InChain(child, lane, 0), lane));
      }
    }
    return {std::move(pattern)};
  }

  Stage AlongTheChains(int place) const {
    TransferPattern pattern;
    for (int lane = 0; lane < lanes(); ++lane) {
      for (const Domain& domain : domains_) {
        if (place >= domain.size()) continue;
        pattern.edges.push_back(
            WholeLane(InChain(domain, lane, place - 1), InChain(domain, lane, place), lane));
      }
    }
    return {std::move(pattern)};
  }

 private:
  static int InChain(const Domain& domain, int lane, int place) {
    const std::vector<int>& ring = domain.rings[lane / 2 % domain.rings.size()];
    return ring[((lane / 2) + place) % ring.size()];
  }
  Edge WholeLane(int from, int to, int lane) const {
    return {.from = from, .to = to, .lane = lane, .chunk_slots = members_};
  }

  std::vector<Domain> domains_;
  int members_ = 0;
  int largest_ = 0;
};

// The sums go up the way that they then come down. Empty if that takes too many transfers.
std::optional<Schedule> MakeTreesOfLeaders(const std::vector<Domain>& domains) {
  const auto trees = std::make_shared<const TreesOfLeaders>(domains);
  Schedule schedule{
      .algorithm = "pipelined_tree", .members = trees->members(), .lanes = trees->lanes()};
  if (int64_t{schedule.members} * schedule.lanes > limits::kTransfersAtOnce) return std::nullopt;
  const int64_t edges = std::ssize(domains) * schedule.lanes;
  const auto hand_down = [&] {
    for (auto bit = static_cast<int>(std::bit_floor(domains.size() - 1)); bit > 0; bit /= 2)
      schedule.Add(edges / bit / 2, 1, [=] { return trees->DownTheTrees(bit); });
    for (int place = 1; place < trees->largest(); ++place)
      schedule.Add(edges, 1, [=] { return trees->AlongTheChains(place); });
  };
  hand_down();
  ReverseStages(0, /*reduces=*/true, schedule);
  hand_down();
  return schedule;
}

}  // namespace

Schedule MakeRings(CollectiveOp op, const std::vector<Domain>& domains, int most_rings) {
  const auto orders = std::make_shared<Orders>(OrdersThrough(domains, most_rings));
  const int members = static_cast<int>(orders->front().size());
  Schedule schedule{
      .algorithm = "pipelined_ring", .members = members, .lanes = static_cast<int>(orders->size())};
  if (op == CollectiveOp::kBroadcast || op == CollectiveOp::kReduce) {
    for (std::vector<int>& order : *orders)
      std::rotate(order.begin(), std::find(order.begin(), order.end(), 0), order.end());
    AddChains(orders, schedule);
    if (op == CollectiveOp::kReduce) ReverseStages(0, /*reduces=*/true, schedule);
    return schedule;
  }
  for (const std::vector<int>& order : *orders) {
    std::vector<int>& slots = schedule.slots.emplace_back(members);
    for (int place = 0; place < members; ++place) slots[order[place]] = place;
  }
  const auto go_round = [&](bool reduces) {
    schedule.Add(int64_t{members} * schedule.lanes, members - 1, [orders, reduces] {
      TransferPattern pattern;
      for (int lane = 0; lane < std::ssize(*orders); ++lane)
        AddRingEdges((*orders)[lane], lane, /*count=*/1, reduces, pattern);
      return Stage{std::move(pattern)};
    });
  };
  if (op != CollectiveOp::kAllGather) go_round(/*reduces=*/true);
  if (op != CollectiveOp::kReduceScatter) go_round(/*reduces=*/false);
  return schedule;
}

Schedule MakeChain(const Domain& domain) {
  const auto orders = std::make_shared<Orders>(1, domain.rings[0]);
  Schedule schedule{.algorithm = "pipelined_chain", .members = domain.size()};
  AddChains(orders, schedule);
  ReverseStages(0, /*reduces=*/true, schedule);
  AddChains(orders, schedule);
  return schedule;
}

std::optional<Schedule> MakeDoubleTrees(const std::vector<Domain>& domains) {
  const int size = domains[0].size();
  const int count = static_cast<int>(domains.size());
  const auto differs = [&](const Domain& domain) { return domain.size() != size; };
  if (count == 1) return std::nullopt;
  if (std::ranges::any_of(domains, differs)) return MakeTreesOfLeaders(domains);
  const auto trees = std::make_shared<const DoubleTrees>(domains);
  Schedule schedule{
      .algorithm = "pipelined_tree", .members = size * count, .lanes = trees->lanes()};
  const int64_t edges = int64_t{schedule.members} * schedule.lanes;
  const auto within = [&](bool reduces) {
    if (size > 1) schedule.Add(edges, size - 1, [=] { return trees->Within(reduces); });
  };
  const auto between = [&](int bit, bool is_up) {
    schedule.Add(edges / bit / 2, 1, [=] { return trees->Between(bit, is_up); });
  };
  // Reduce-scatter within domains, sum up the trees, hand the sums down, and all-gather.
  within(/*reduces=*/true);
  for (int bit = 1; bit < count; bit *= 2) between(bit, /*is_up=*/true);
  for (auto bit = std::bit_floor(count - 1U); bit > 0; bit /= 2)
    between(static_cast<int>(bit), /*is_up=*/false);
  within(/*reduces=*/false);
  return schedule;
}

}  // namespace podsim
