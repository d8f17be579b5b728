// No barrier separates rounds or stages: each member goes on as soon as its own transfers have
// ended. A transfer starts when the later of its two ends reaches the round. So several stages may
// be live at once, each from when its first member enters until its last one leaves.
#include "podsim/sim/runtime/collectives/schedule_run.h"

#include <algorithm>
#include <utility>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/runtime/simulation/cycle_finder.h"

namespace podsim {

struct ScheduleRun::LiveStage {
  std::vector<std::unique_ptr<LivePattern>> patterns;
  int members_left = 0;
  std::optional<bool> has_disjoint_patterns;
};

class ScheduleRun::LivePattern final : public podsim::FlowListener {
 public:
  struct Transfer {
    // Positions in the group.
    int from;
    int to;
    int64_t bytes;
  };

  // `number` is among the stage's patterns.
  LivePattern(ScheduleRun& run, std::vector<Transfer> transfers, int rounds, int stage, int number)
      : run_(run),
        stage_(stage),
        number_(number),
        rounds_(rounds),
        members_(run.members_.size()),
        transfers_(std::move(transfers)) {
    IndexEdgesByMember();
  }

  int stage() const { return stage_; }
  bool Involves(int member) const { return members_[member].degree > 0; }

  void NextRound(int position) {
    Member& member = members_[position];
    ++member.round;
    if (member.round == rounds_) {
      run_.LeavePattern(position, stage_);
      return;
    }
    const bool may_skip = rounds_ > kMostRoundsWithoutSkipping && run_.faults_ == nullptr;
    if (position == 0 && may_skip) run_.advanced_.push_back(this);
    member.open = member.degree;
    for (int i = member.first; i < member.first + member.degree; ++i) {
      const Transfer& transfer = transfers_[incident_[i]];
      const bool are_both_ready = members_[transfer.from].round == members_[transfer.to].round;
      if (are_both_ready) Send(incident_[i]);
    }
  }

  void FlowEnded(uint64_t edge) override {
    --run_.flows_;
    if (run_.is_abandoned_) return;
    run_.retired_.clear();
    for (const int position : {transfers_[edge].from, transfers_[edge].to}) {
      Member& member = members_[position];
      --member.open;
      if (member.open == 0) NextRound(position);
    }
  }

  void FlowFailed(uint64_t /*edge*/, int from_device, int to_device) override {
    --run_.flows_;
    run_.Fail(from_device, to_device);
  }

  template <typename Visit>
  void ForEachHop(const Visit& visit) const {
    Router& router = run_.network_->router();
    Route route;
    for (const Transfer& transfer : transfers_) {
      const int from = run_.members_[transfer.from];
      const int to = run_.members_[transfer.to];
      router.Find(from, to, route);
      for (const int channel : route) visit(channel, transfer.bytes);
      // A transfer on a detour keeps its share of its usual channels.
      router.FindUsual(from, to, route);
      for (const int channel : route) visit(channel, 0);
    }
  }

  // While every member is within the pattern, and no other pattern shares its channels, its future
  // follows from its own state. If that state recurs, so does everything between.
  void SkipRepeats(Picos horizon) {
    Network& network = *run_.network_;
    // The state is taken relative to the first member's round.
    Sample now{.round = members_[0].round, .time = network.now()};
    int furthest_round = 0;
    for (const Member& member : members_) {
      const bool is_within = member.round >= 0 && member.round < rounds_;
      if (!is_within) return;
      now.state = Mix(Mix(now.state, member.round - now.round), member.open);
      furthest_round = std::max(furthest_round, member.round);
    }
    now.state += network.Fingerprint(this);
    const std::optional<Sample>& before = cycles_.kept();
    const bool recurs = before && before->state == now.state && before->time != now.time;
    if (!recurs) {
      cycles_.Pass(now);
      return;
    }
    const int period_rounds = now.round - before->round;
    const Picos period_picos = now.time - before->time;
    const int64_t periods_left = (rounds_ - 1 - furthest_round) / period_rounds;
    const int64_t periods_to_horizon = (horizon - 1 - now.time) / period_picos;
    const int64_t periods = std::min(periods_left, periods_to_horizon);
    cycles_.Reset();
    if (periods <= 0 || !run_.HasDisjointPatterns(*run_.stages_[stage_])) return;

    const int64_t skipped_rounds = periods * period_rounds;
    for (Member& member : members_) member.round += static_cast<int>(skipped_rounds);
    network.Postpone(this, periods * period_picos);
    ForEachHop([&](int channel, int64_t bytes) {
      network.AddCarried(channel, SaturatingMultiply(bytes, skipped_rounds));
    });
  }

 private:
  static constexpr int kMostRoundsWithoutSkipping = 3;
  struct Member {
    int round = -1;
    // Its transfers of this round that have not ended.
    int open = 0;
    // Its edges in `incident_`.
    int first = 0;
    int degree = 0;
  };
  struct Sample {
    uint64_t state = 0;
    int round = 0;
    Picos time = 0;
  };

  // A counting sort. Each member's `first` begins at the end of its edges, and moves back as they
  // are filled in. A transfer to the member itself takes no time, and is left out.
  void IndexEdgesByMember() {
    for (const Transfer& transfer : transfers_) {
      if (transfer.from == transfer.to) continue;
      ++members_[transfer.from].degree;
      ++members_[transfer.to].degree;
    }
    int ends = 0;
    for (Member& member : members_) {
      ends += member.degree;
      member.first = ends;
    }
    incident_.resize(ends);
    for (int edge = static_cast<int>(transfers_.size()) - 1; edge >= 0; --edge) {
      const Transfer& transfer = transfers_[edge];
      if (transfer.from == transfer.to) continue;
      for (const int position : {transfer.from, transfer.to}) {
        Member& member = members_[position];
        --member.first;
        incident_[member.first] = edge;
      }
    }
  }

  // Of the transfer that the edge is about to start.
  TransferId IdOf(int edge) const {
    const std::optional<Pipeline>& pipeline = run_.schedule_.pipeline;
    if (pipeline) return pipeline->flows[edge].first_transfer;
    return {stage_, number_, members_[transfers_[edge].from].round, edge};
  }

  void Send(int edge) {
    const Transfer& transfer = transfers_[edge];
    const int from_device = run_.members_[transfer.from];
    const int to_device = run_.members_[transfer.to];
    if (run_.faults_ != nullptr) {
      const Fault* flip = run_.faults_->Count(Fault::Kind::kFlipBit, from_device);
      if (flip != nullptr) run_.flips_[IdOf(edge)] = flip->bit;
    }
    ++run_.flows_;
    run_.network_->Start(from_device, to_device, transfer.bytes, this, edge);
  }

  ScheduleRun& run_;
  int stage_;
  int number_;
  int rounds_;
  std::vector<Member> members_;
  std::vector<Transfer> transfers_;
  std::vector<int> incident_;
  CycleFinder<Sample> cycles_;
};

ScheduleRun::ScheduleRun(const Schedule& schedule, const std::vector<int>& members, int64_t bytes)
    : schedule_(schedule),
      members_(members),
      slot_bytes_(CeilDivide(CeilDivide(bytes, schedule.members), schedule.lanes)),
      bytes_(bytes),
      stages_(schedule.pipeline ? 1 : schedule.stages.size()),
      open_patterns_(members.size()),
      unfinished_(schedule.members) {}

ScheduleRun::~ScheduleRun() = default;

void ScheduleRun::Attach(Network& network, FaultInjector* faults) {
  network_ = &network;
  faults_ = faults;
}

void ScheduleRun::Fail(int from_device, int to_device) {
  if (is_abandoned_) return;
  is_abandoned_ = true;
  failed_ = {from_device, to_device};
  if (on_end) on_end();
}

void ScheduleRun::BeginBulk() {
  const bool counts_transfers =
      faults_ != nullptr && faults_->is_counting() && schedule_.widest <= limits::kTransfersAtOnce;
  for (int stage = 0; counts_transfers && stage < std::ssize(schedule_.stages); ++stage) {
    const Stage patterns = schedule_.stages[stage]();
    for (int pattern = 0; pattern < std::ssize(patterns); ++pattern) {
      const std::vector<Edge>& edges = patterns[pattern].edges;
      for (int edge = 0; edge < std::ssize(edges); ++edge) {
        const Fault* flip = faults_->Count(Fault::Kind::kFlipBit, members_[edges[edge].from]);
        if (flip != nullptr) flips_[{.stage = stage, .pattern = pattern, .edge = edge}] = flip->bit;
      }
    }
  }
  ++flows_;
  FlowListener* listener = this;
  bulk_.emplace(*schedule_.pipeline->bulk, listener, /*tag=*/0);
  bulk_->Start(*network_);
}

void ScheduleRun::FlowEnded(uint64_t /*tag*/) {
  --flows_;
  if (is_abandoned_) return;
  unfinished_ = 0;
  if (on_end) on_end();
}

void ScheduleRun::FlowFailed(uint64_t /*tag*/, int from_device, int to_device) {
  --flows_;
  Fail(from_device, to_device);
}

void ScheduleRun::Begin() {
  if (schedule_.pipeline && schedule_.pipeline->bulk) {
    BeginBulk();
    return;
  }
  for (int member = 0; member < schedule_.members; ++member) EnterStage(member, 0);
}

int64_t ScheduleRun::BytesOf(const Edge& edge, size_t number) const {
  if (!schedule_.edge_bytes.empty()) return schedule_.edge_bytes[number];
  // Slots are rounded up, so all of them together may be more than the data.
  const bool is_whole = schedule_.lanes == 1 && edge.slots() == schedule_.members;
  return is_whole ? bytes_ : edge.slots() * slot_bytes_;
}

ScheduleRun::LiveStage& ScheduleRun::StageAt(int stage) {
  std::unique_ptr<LiveStage>& live = stages_[stage];
  if (live != nullptr) return *live;
  live = std::make_unique<LiveStage>();
  live->members_left = schedule_.members;
  using Transfers = std::vector<LivePattern::Transfer>;
  const auto add_pattern = [&](Transfers transfers, int rounds) {
    const auto number = static_cast<int>(live->patterns.size());
    live->patterns.push_back(
        std::make_unique<LivePattern>(*this, std::move(transfers), rounds, stage, number));
  };
  if (schedule_.pipeline) {
    Transfers transfers;
    for (const Pipeline::Flow& flow : schedule_.pipeline->flows)
      transfers.push_back({flow.from, flow.to, flow.bytes});
    add_pattern(std::move(transfers), /*rounds=*/1);
    return *live;
  }
  for (const TransferPattern& pattern : schedule_.stages[stage]()) {
    Transfers transfers;
    transfers.reserve(pattern.edges.size());
    for (size_t number = 0; number < pattern.edges.size(); ++number) {
      const Edge& edge = pattern.edges[number];
      transfers.push_back({edge.from, edge.to, BytesOf(edge, number)});
    }
    add_pattern(std::move(transfers), pattern.rounds);
  }
  return *live;
}

// The member passes straight through stages in which it has no transfer.
void ScheduleRun::EnterStage(int member, int stage) {
  for (; stage < std::ssize(stages_); ++stage) {
    for (const auto& pattern : StageAt(stage).patterns) {
      if (!pattern->Involves(member)) continue;
      ++open_patterns_[member];
      pattern->NextRound(member);
    }
    if (open_patterns_[member] > 0) return;
    LeaveStage(stage);
  }
  PODSIM_CHECK(unfinished_ > 0);
  --unfinished_;
  if (unfinished_ == 0 && on_end) on_end();
}

void ScheduleRun::LeavePattern(int member, int stage) {
  --open_patterns_[member];
  if (open_patterns_[member] > 0) return;
  LeaveStage(stage);
  EnterStage(member, stage + 1);
}

void ScheduleRun::LeaveStage(int stage) {
  LiveStage& live = *stages_[stage];
  --live.members_left;
  if (live.members_left > 0) return;
  std::erase_if(advanced_, [&](const LivePattern* pattern) { return pattern->stage() == stage; });
  retired_.push_back(std::move(stages_[stage]));
}

bool ScheduleRun::HasDisjointPatterns(LiveStage& stage) {
  if (stage.patterns.size() == 1) return true;
  if (stage.has_disjoint_patterns) return *stage.has_disjoint_patterns;
  absl::flat_hash_map<int, const LivePattern*> first_users;
  bool is_disjoint = true;
  for (const auto& pattern : stage.patterns) {
    pattern->ForEachHop([&](int channel, int64_t /*bytes*/) {
      const auto [entry, is_new] = first_users.try_emplace(channel, pattern.get());
      if (entry->second != pattern.get()) is_disjoint = false;
    });
  }
  stage.has_disjoint_patterns = is_disjoint;
  return is_disjoint;
}

void ScheduleRun::SkipRepeats(Picos horizon) {
  for (LivePattern* pattern : advanced_) pattern->SkipRepeats(horizon);
  advanced_.clear();
}

}  // namespace podsim
