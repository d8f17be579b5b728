#include "podsim/sim/runtime/collectives/library_schedules.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>
#include <memory>
#include <numeric>
#include <utility>

namespace podsim {
namespace {

// By lane.
using Orders = std::vector<std::vector<int>>;

// One ring's part in scattering sums, or in gathering them. Each place in it has `count` slots.
void AddRingEdges(const std::vector<int>& ring, int lane, int count, bool reduces, Strand& strand) {
  const int size = static_cast<int>(ring.size());
  strand.rounds = size - 1;
  for (int place = 0; place < size; ++place) {
    strand.edges.push_back({.from = ring[place],
                            .to = ring[(place + 1) % size],
                            .lane = lane,
                            .digit = reduces ? (place + size - 1) % size : place,
                            .digits = size,
                            .turn = size - 1,
                            .count = count,
                            .reduces = reduces});
  }
}

// A lane enters each domain at the rank by which it left the one before, so it keeps to one rail.
Orders OrdersThrough(const std::vector<Domain>& domains, int most_rings) {
  int lanes = static_cast<int>(domains[0].rings.size());
  if (domains.size() > 1) lanes = std::min(most_rings, std::lcm(lanes, domains[0].size()));
  Orders orders(lanes);
  for (int number = 0; number < std::ssize(domains); ++number) {
    const Domain& domain = domains[number];
    const int size = domain.size();
    // By member: the lanes that enter, and that leave, by it.
    std::map<int, std::pair<int, int>> uses;
    for (int lane = 0; lane < lanes; ++lane) {
      const std::vector<int>& ring = domain.rings[lane % domain.rings.size()];
      const int entry =
          domain.rings[0][((int64_t{lane} * size / lanes) + size - (number % size)) % size];
      int first = static_cast<int>(std::find(ring.begin(), ring.end(), entry) - ring.begin());
      // Wired rings end at different members, so each starts where that spreads the load best.
      const auto load = [&](int at) {
        return uses[ring[at]].first + uses[ring[(at + size - 1) % size]].second;
      };
      for (int other = 0; domains.size() > 1 && domain.rings.size() > 1 && other < size; ++other) {
        if (load(other) < load(first)) first = other;
      }
      ++uses[ring[first]].first;
      ++uses[ring[(first + size - 1) % size]].second;
      std::rotate_copy(ring.begin(), ring.begin() + first, ring.end(),
                       std::back_inserter(orders[lane]));
    }
  }
  return orders;
}

void AddChains(const std::shared_ptr<Orders>& orders, Schedule& schedule) {
  for (std::vector<int>& order : *orders)
    std::rotate(order.begin(), std::find(order.begin(), order.end(), 0), order.end());
  for (int place = 1; place < schedule.members; ++place) {
    schedule.transfers += schedule.lanes;
    schedule.stages.emplace_back([orders, place, members = schedule.members] {
      Strand strand;
      for (const std::vector<int>& order : *orders) {
        const int lane = static_cast<int>(strand.edges.size());
        strand.edges.push_back(
            {.from = order[place - 1], .to = order[place], .lane = lane, .count = members});
      }
      return Stage{std::move(strand)};
    });
  }
}

// In a tree over 0..count-1 whose odd nodes are leaves, the parent of a node other than the root 0.
int ParentOf(int node, int count) {
  const int bit = node & -node;
  const int above = (node ^ bit) | (bit << 1);
  return above < count ? above : node ^ bit;
}

// Lanes 2r and 2r + 1 take ring r within domains, and the first and the second tree between them.
class DoubleTrees {
 public:
  explicit DoubleTrees(std::vector<Domain> domains)
      : domains_(std::move(domains)), count_(static_cast<int>(domains_.size())) {}

  int lanes() const { return 2 * static_cast<int>(domains_[0].rings.size()); }

  Stage Within(bool reduces) const {
    Strand strand;
    for (int lane = 0; lane < lanes(); ++lane) {
      for (int domain = 0; domain < count_; ++domain)
        AddRingEdges(Ring(domain, lane), lane, count_, reduces, strand);
    }
    return {std::move(strand)};
  }

  // The edges between the nodes whose lowest bit is `bit`, and their parents.
  Stage Between(int bit, bool is_up) const {
    Strand strand;
    for (int lane = 0; lane < lanes(); ++lane) {
      for (int node = bit; node < count_; node += 2 * bit) {
        const std::vector<int>& child = Ring(DomainAt(node, lane), lane);
        const std::vector<int>& parent = Ring(DomainAt(ParentOf(node, count_), lane), lane);
        for (int place = 0; place < std::ssize(child); ++place) {
          strand.edges.push_back({.from = (is_up ? child : parent)[place],
                                  .to = (is_up ? parent : child)[place],
                                  .lane = lane,
                                  .base = place * count_,
                                  .count = count_,
                                  .reduces = is_up});
        }
      }
    }
    return {std::move(strand)};
  }

 private:
  const std::vector<int>& Ring(int domain, int lane) const {
    return domains_[domain].rings[lane / 2 % domains_[domain].rings.size()];
  }

  // The second tree is the first mirrored or shifted, so that the leaves of one are the other's
  // inner nodes.
  int DomainAt(int node, int lane) const {
    if (lane % 2 == 0) return node;
    return count_ % 2 == 0 ? count_ - 1 - node : (node + 1) % count_;
  }

  std::vector<Domain> domains_;
  int count_;
};

}  // namespace

Schedule MakeRings(CollectiveOp op, const std::vector<Domain>& domains, int most_rings) {
  const auto orders = std::make_shared<Orders>(OrdersThrough(domains, most_rings));
  const int members = static_cast<int>(orders->front().size());
  Schedule schedule{
      .algorithm = "pipelined_ring", .members = members, .lanes = static_cast<int>(orders->size())};
  if (op == CollectiveOp::kBroadcast || op == CollectiveOp::kReduce) {
    AddChains(orders, schedule);
    if (op == CollectiveOp::kReduce) ReverseStages(0, /*reduces=*/true, schedule);
    return schedule;
  }
  for (const std::vector<int>& order : *orders) {
    std::vector<int>& slots = schedule.slots.emplace_back(members);
    for (int place = 0; place < members; ++place) slots[order[place]] = place;
  }
  for (const bool reduces : {true, false}) {
    if (op == (reduces ? CollectiveOp::kAllGather : CollectiveOp::kReduceScatter)) continue;
    schedule.Add(int64_t{members} * schedule.lanes, members - 1, [orders, reduces] {
      Strand strand;
      for (int lane = 0; lane < std::ssize(*orders); ++lane)
        AddRingEdges((*orders)[lane], lane, 1, reduces, strand);
      return Stage{std::move(strand)};
    });
  }
  return schedule;
}

std::optional<Schedule> MakeDoubleTrees(const std::vector<Domain>& domains) {
  const int size = domains[0].size();
  const int count = static_cast<int>(domains.size());
  const auto differs = [&](const Domain& domain) { return domain.size() != size; };
  if (count == 1 || std::any_of(domains.begin(), domains.end(), differs)) return std::nullopt;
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
  within(/*reduces=*/true);
  for (int bit = 1; bit < count; bit *= 2) between(bit, /*is_up=*/true);
  for (auto bit = std::bit_floor(count - 1U); bit > 0; bit /= 2)
    between(static_cast<int>(bit), /*is_up=*/false);
  within(/*reduces=*/false);
  return schedule;
}

}  // namespace podsim
