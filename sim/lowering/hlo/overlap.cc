#include "podsim/sim/lowering/hlo/overlap.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/engine/core/picos.h"
#include "podsim/sim/lowering/hlo/exchanges.h"
#include "podsim/sim/lowering/hlo/kernel_costs.h"

namespace podsim {
namespace {

using Kind = FlowNode::Kind;
using Estimate = std::function<Duration(const FlowNode&)>;

// Follows the compiler's order, against estimated clocks of the compute and of the links. It leaves
// that order in two ways. A collective starts early, with the light ops that feed it, if the links
// would be idle. And where the next op would wait, a later heavy one that need not goes first.
class Reorder {
 public:
  Reorder(Dataflow& flow, FlowRegion& region, const Estimate& estimate, bool hides_reduce_scatters)
      : flow_(flow),
        region_(region),
        nodes_(std::move(region.nodes)),
        states_(nodes_.size()),
        hides_reduce_scatters_(hides_reduce_scatters) {
    region.nodes.clear();
    absl::flat_hash_map<int, int> makers;
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      const FlowNode& node = nodes_[i];
      for (const int input : node.inputs) {
        if (const auto maker = makers.find(input); maker != makers.end())
          states_[i].needs.push_back(maker->second);
      }
      for (const int output : node.outputs) makers[output] = i;
      states_[i].time = estimate(node).count();
      if (IsCollective(i)) {
        collectives_.push_back(i);
        budget_ = std::max(budget_, SaturatingMultiply(BytesOf(flow, node), kBudgetInCollectives));
      }
      if (IsHeavy(node)) heavy_.push_back(i);
    }
  }

  void Run() && {
    int next = 0;
    while (next < std::ssize(nodes_)) {
      if (states_[next].is_placed) {
        early_bytes_ -= states_[next].early_bytes;
        ++next;
        continue;
      }
      if (TryToStartEarly(next)) continue;
      if (IsBlocked(next) && TryLaterHeavyOp(next)) continue;
      Place(next);
    }
    for (const int collective : collectives_) Await(collective);
  }

 private:
  // Collectives that start early may hold this many times the bytes of the largest.
  static constexpr int64_t kBudgetInCollectives = 2;
  static constexpr size_t kMostFeeders = 32;
  static constexpr int kMostHeavyOpsTried = 8;

  struct State {
    std::vector<int> needs;
    Picos time = 0;
    Picos ends = 0;
    int64_t early_bytes = 0;
    bool is_placed = false;
    std::optional<FlowNode> wait;
  };

  // One that can run beside compute.
  bool IsCollective(int i) const {
    return nodes_[i].kind == Kind::kCollective &&
           (hides_reduce_scatters_ || nodes_[i].opcode != "reduce-scatter");
  }
  bool IsLight(int i) const { return nodes_[i].is_op_or_fusion() && !IsHeavy(nodes_[i]); }

  bool IsBlocked(int i) const {
    const std::vector<int>& needs = states_[i].needs;
    return std::any_of(needs.begin(), needs.end(),
                       [&](int need) { return states_[need].ends > now_; });
  }

  // Places a node and its missing feeders, unless one of those is not light, or any would wait.
  bool PlaceWithFeeders(int target) {
    std::set<int> missing = {target};
    for (auto node = missing.rbegin(); node != missing.rend(); ++node) {
      const bool can_move = *node == target || IsLight(*node);
      if (!can_move || IsBlocked(*node) || missing.size() > kMostFeeders) return false;
      for (const int need : states_[*node].needs) {
        if (!states_[need].is_placed) missing.insert(need);
      }
    }
    for (const int node : missing) Place(node);
    return true;
  }

  bool TryToStartEarly(int next) {
    while (started_ < collectives_.size() && states_[collectives_[started_]].is_placed) ++started_;
    if (started_ == collectives_.size() || links_free_ > Later(now_, states_[next].time))
      return false;
    const int collective = collectives_[started_];
    const int64_t bytes = BytesOf(flow_, nodes_[collective]);
    if (bytes > budget_ - early_bytes_ || !PlaceWithFeeders(collective)) return false;
    states_[collective].early_bytes = bytes;
    early_bytes_ += bytes;
    return true;
  }

  bool TryLaterHeavyOp(int next) {
    const auto first = std::ranges::upper_bound(heavy_, next);
    const auto end = first + std::min<int64_t>(kMostHeavyOpsTried, heavy_.end() - first);
    for (auto heavy = first; heavy != end; ++heavy) {
      if (states_[*heavy].is_placed) continue;
      if (PlaceWithFeeders(*heavy)) return true;
    }
    return false;
  }

  void Await(int i) {
    if (!states_[i].wait) return;
    now_ = std::max(now_, states_[i].ends);
    region_.nodes.push_back(*std::move(states_[i].wait));
    states_[i].wait.reset();
  }

  void Place(int i) {
    State& state = states_[i];
    PODSIM_CHECK(!state.is_placed);
    for (const int need : state.needs) Await(need);
    state.is_placed = true;
    if (IsCollective(i)) {
      // One at a time, so that they do not slow one another.
      if (in_flight_) Await(*in_flight_);
      in_flight_ = i;
      nodes_[i].handle = flow_.NewHandle();
      state.wait = WaitFor(nodes_[i]);
      links_free_ = Later(now_, state.time);
      state.ends = links_free_;
    } else {
      // A loop or a branch has collectives of its own.
      const bool needs_links = nodes_[i].is_control_flow() || nodes_[i].kind == Kind::kCollective;
      if (needs_links && in_flight_) Await(*in_flight_);
      now_ = Later(now_, state.time);
      state.ends = now_;
    }
    region_.nodes.push_back(nodes_[i]);
  }

  Dataflow& flow_;
  FlowRegion& region_;
  std::vector<FlowNode> nodes_;
  std::vector<State> states_;
  bool hides_reduce_scatters_;
  std::vector<int> collectives_;
  std::vector<int> heavy_;
  size_t started_ = 0;
  std::optional<int> in_flight_;
  Picos now_ = 0;
  Picos links_free_ = 0;
  // What collectives that started early hold, until the compiler's order reaches them.
  int64_t early_bytes_ = 0;
  int64_t budget_ = 0;
};

void Overlap(Dataflow& flow, FlowRegion& region, const Estimate& estimate,
             bool hides_reduce_scatters) {
  bool has_collectives = false;
  bool is_asynchronous = false;
  for (FlowNode& node : region.nodes) {
    has_collectives |= node.kind == Kind::kCollective;
    is_asynchronous |= node.handle != 0 || node.kind == Kind::kWait;
    if (!node.is_control_flow()) continue;
    for (FlowRegion& inner : node.regions) Overlap(flow, inner, estimate, hides_reduce_scatters);
  }
  // A compiler that made some of them asynchronous has chosen its order.
  if (has_collectives && !is_asynchronous)
    Reorder(flow, region, estimate, hides_reduce_scatters).Run();
}

}  // namespace

void OverlapCollectives(Dataflow& flow, bool hides_reduce_scatters, const Estimate& estimate) {
  Overlap(flow, flow.main, estimate, hides_reduce_scatters);
}

}  // namespace podsim
