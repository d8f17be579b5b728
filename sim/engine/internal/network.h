// A flow-level network. A transfer waits its route's latency, and then drains through all its
// links at once, at its max-min fair rate.
//
// Its driver takes each instant in turn: Advance and start flows until nothing is due, then Settle.
#pragma once

#include <functional>
#include <vector>

#include "podsim/sim/engine/core/router.h"
#include "podsim/sim/engine/internal/time_buckets.h"
#include "podsim/sim/engine/trace.h"

namespace podsim {

// Called only from Advance, exactly once for each flow.
class FlowListener {
 public:
  virtual void FlowEnded(uint64_t tag) = 0;
  // No route joins the two devices, and none is going to.
  virtual void FlowFailed(uint64_t tag, int from, int to) = 0;

 protected:
  ~FlowListener() = default;
};

// Channels, each with a count of bytes.
using Traffic = std::vector<std::pair<int, int64_t>>;

class Network {
 public:
  Network(Router& router, const LinkState& links);

  // `from` and `to` are device indices.
  void Start(int from, int to, int64_t bytes, FlowListener* listener, uint64_t tag);

  Picos now() const { return now_; }
  Picos NextTime();
  // Moves the clock, to no later than NextTime(), and starts and ends what is due.
  void Advance(Picos time);
  // Only moves the clock.
  void SetClock(Picos time) { now_ = time; }
  // Re-solves the flows that this instant's changes reach.
  void Settle();
  // Re-routes, parks, resumes and re-rates flows after the link state has changed.
  void LinksChanged();

  // For a trace.
  std::function<void(TraceDetails::Transfer)> on_delivery;

  Router& router() { return router_; }
  // What each channel has been given to carry.
  Traffic Carried() const;
  void AddCarried(int channel, int64_t bytes);
  // Flows started, and a share of the solver's steps.
  int64_t work() const { return started_ + (solver_steps_ / 8); }

  // The rest serves the fast paths.

  // Reserves idle channels for traffic that is worked out elsewhere. False if any is in use.
  bool Claim(const Traffic& traffic, int claim);
  void Release(const Traffic& traffic);
  // Called before a flow starts on a claimed channel. It must release the claim.
  std::function<void(int claim)> on_trespass;
  // Takes over every flow of a settled network, whose channels are idle here, and clears it.
  void Adopt(Network& other);
  // Forgets every flow, and starts the clock again.
  void Clear(Picos time);
  // Equal for flows that are equal but for a shift in time. Null takes every listener's.
  uint64_t Fingerprint(const FlowListener* listener) const;
  // Moves a listener's flows into the future. No other flow may share their channels.
  void Postpone(const FlowListener* listener, Picos delay);

 private:
  enum class Phase : uint8_t { kFree, kWaiting, kDraining, kParked, kFailing };

  struct Flow {
    Route route;
    // Rate times picoseconds, left at `since`.
    double left = 0;
    Rate rate = 0;
    Picos since = 0;
    Picos due = 0;
    // For a trace: when it set out on this route, and with how much.
    Picos launched = 0;
    int64_t bytes = 0;
    FlowListener* listener = nullptr;
    uint64_t tag = 0;
    int from = 0;
    int to = 0;
    // The solve that last reached it.
    uint32_t visit = 0;
    Phase phase = Phase::kFree;
    bool is_queued = false;
    bool is_fixed = false;
  };

  struct Channel {
    // Those that drain through it. Ones that have gone stay listed until the next Settle.
    absl::InlinedVector<int, 4> flows;
    int64_t carried = -1;
    // While solving: the capacity and the flows that are not yet given out.
    Rate spare = 0;
    int unfixed = 0;
    uint32_t visit = 0;
    // Flows that wait or drain.
    int users = 0;
    int claim = -1;
    bool is_dirty = false;
  };

  int NewFlow();
  void Launch(int index, int64_t bytes);
  void Enqueue(int index);
  void BeginDraining(int index);
  // Takes the flow off its channels and frees its slot.
  void Remove(int index);
  void MarkDirty(int channel);

  void GatherFrom(int channel);
  void Share();
  void SetRate(Flow& flow, Rate rate) const;
  void EnqueueEarliest();

  Router& router_;
  const LinkState& links_;
  Picos now_ = 0;
  std::vector<Flow> flows_;
  std::vector<int> free_;
  // Slots that some channel still lists.
  std::vector<int> free_after_settle_;
  std::vector<Channel> channels_;
  std::vector<int> used_channels_;
  std::vector<int> dirty_;
  TimeBuckets queue_;

  uint32_t solve_ = 0;
  // The connected part that is being solved.
  std::vector<int> part_flows_;
  std::vector<int> part_channels_;
  std::vector<int> bottlenecks_;
  int64_t started_ = 0;
  int64_t solver_steps_ = 0;
};

}  // namespace podsim
