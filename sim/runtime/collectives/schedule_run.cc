#include "podsim/sim/runtime/collectives/schedule_run.h"

#include <numeric>

#include "podsim/sim/runtime/simulation/cycle_finder.h"

namespace podsim {

struct ScheduleRun::LiveStage {
  std::vector<std::unique_ptr<LiveStrand>> strands;
  int members_left = 0;
  std::optional<bool> has_disjoint_strands;
};

class ScheduleRun::LiveStrand final : public FlowListener {
 public:
  struct Transfer {
    int from;
    int to;
    int64_t bytes;
  };

  LiveStrand(ScheduleRun& run, std::vector<Transfer> transfers, int rounds, int stage, int position)
      : run_(run),
        stage_(stage),
        position_(position),
        rounds_(rounds),
        members_(run.members_.size()),
        transfers_(std::move(transfers)) {
    for (const Transfer& transfer : transfers_) {
      if (transfer.from == transfer.to) continue;
      ++members_[transfer.from].degree;
      ++members_[transfer.to].degree;
    }
    int ends = 0;
    for (Member& member : members_) member.first = ends += member.degree;
    incident_.resize(ends);
    for (int edge = static_cast<int>(transfers_.size()) - 1; edge >= 0; --edge) {
      const Transfer& transfer = transfers_[edge];
      if (transfer.from == transfer.to) continue;
      incident_[--members_[transfer.from].first] = edge;
      incident_[--members_[transfer.to].first] = edge;
    }
  }

  int stage() const { return stage_; }
  bool Involves(int member) const { return members_[member].degree > 0; }

  void NextRound(int position) {
    Member& member = members_[position];
    if (++member.round == rounds_) {
      run_.LeaveStrand(position, stage_);
      return;
    }
    if (position == 0 && rounds_ > kFewestWorthSkipping && run_.faults_ == nullptr)
      run_.advanced_.push_back(this);
    member.open = member.degree;
    for (int i = member.first; i < member.first + member.degree; ++i) {
      const Transfer& transfer = transfers_[incident_[i]];
      if (members_[transfer.from].round == members_[transfer.to].round) Send(incident_[i]);
    }
  }

  void FlowEnded(uint64_t edge) override {
    --run_.flows_;
    if (run_.is_abandoned_) return;
    run_.retired_.clear();
    for (const int end : {transfers_[edge].from, transfers_[edge].to}) {
      if (--members_[end].open == 0) NextRound(end);
    }
  }

  void FlowFailed(uint64_t /*edge*/, int from, int to) override {
    --run_.flows_;
    if (std::exchange(run_.is_abandoned_, true)) return;
    run_.failed_ = {from, to};
    if (run_.on_end) run_.on_end();
  }

  template <typename Visit>
  void ForEachHop(const Visit& visit) const {
    Route route;
    for (const Transfer& transfer : transfers_) {
      run_.network_->router().Find(run_.members_[transfer.from], run_.members_[transfer.to], route);
      for (const int channel : route) visit(channel, transfer.bytes);
    }
  }

  // While every member is within the strand, and no other strand shares its channels, its future
  // follows from its own state. If that state recurs, so does everything between.
  void SkipRepeats(Picos horizon) {
    Network& network = *run_.network_;
    Sample now{.round = members_[0].round, .time = network.now()};
    int furthest = 0;
    for (const Member& member : members_) {
      if (member.round < 0 || member.round >= rounds_) return;
      now.state = Mix(Mix(now.state, member.round - now.round), member.open);
      furthest = std::max(furthest, member.round);
    }
    now.state += network.Fingerprint(this);
    const std::optional<Sample>& before = cycles_.kept();
    if (!before || before->state != now.state || before->time == now.time) {
      cycles_.Pass(now);
      return;
    }
    const int period = now.round - before->round;
    const Picos length = now.time - before->time;
    const int64_t times =
        std::min<int64_t>((rounds_ - 1 - furthest) / period, (horizon - 1 - now.time) / length);
    cycles_.Reset();
    if (times <= 0 || !run_.HasDisjointStrands(*run_.stages_[stage_])) return;
    for (Member& member : members_) member.round += static_cast<int>(times * period);
    network.Postpone(this, times * length);
    ForEachHop([&](int channel, int64_t bytes) {
      network.AddCarried(channel, SaturatingMultiply(bytes, times * period));
    });
  }

 private:
  static constexpr int kFewestWorthSkipping = 3;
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

  void Send(int edge) {
    const Transfer& transfer = transfers_[edge];
    const int from = run_.members_[transfer.from];
    if (run_.faults_ != nullptr) {
      if (const Fault* flip = run_.faults_->Count(Fault::Kind::kFlipBit, from)) {
        const std::optional<Pipeline>& pipeline = run_.schedule_.pipeline;
        run_.flips_[pipeline ? pipeline->flows[edge].first
                             : std::array{stage_, position_, members_[transfer.from].round, edge}] =
            flip->bit;
      }
    }
    ++run_.flows_;
    run_.network_->Start(from, run_.members_[transfer.to], transfer.bytes, this, edge);
  }

  ScheduleRun& run_;
  int stage_;
  int position_;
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
      open_strands_(members.size()),
      unfinished_(schedule.members) {}

ScheduleRun::~ScheduleRun() = default;

void ScheduleRun::Attach(Network& network, FaultInjector* faults) {
  network_ = &network;
  faults_ = faults;
}

void ScheduleRun::Begin() {
  for (int member = 0; member < schedule_.members; ++member) EnterStage(member, 0);
}

ScheduleRun::LiveStage& ScheduleRun::StageAt(int stage) {
  std::unique_ptr<LiveStage>& live = stages_[stage];
  if (live != nullptr) return *live;
  live = std::make_unique<LiveStage>();
  live->members_left = schedule_.members;
  std::vector<LiveStrand::Transfer> transfers;
  const auto add_strand = [&](int rounds) {
    const auto position = static_cast<int>(live->strands.size());
    live->strands.push_back(
        std::make_unique<LiveStrand>(*this, std::exchange(transfers, {}), rounds, stage, position));
  };
  if (schedule_.pipeline) {
    for (const Pipeline::Flow& flow : schedule_.pipeline->flows)
      transfers.push_back({flow.from, flow.to, flow.bytes});
    add_strand(1);
    return *live;
  }
  for (const Strand& strand : schedule_.stages[stage]()) {
    transfers.reserve(strand.edges.size());
    for (const Edge& edge : strand.edges) {
      const bool is_whole = schedule_.lanes == 1 && edge.slots() == schedule_.members;
      int64_t bytes = is_whole ? bytes_ : edge.slots() * slot_bytes_;
      if (!schedule_.edge_bytes.empty()) bytes = schedule_.edge_bytes[transfers.size()];
      transfers.push_back({edge.from, edge.to, bytes});
    }
    add_strand(strand.rounds);
  }
  return *live;
}

void ScheduleRun::EnterStage(int member, int stage) {
  for (; stage < std::ssize(stages_); ++stage) {
    LiveStage& live = StageAt(stage);
    for (const auto& strand : live.strands) {
      if (!strand->Involves(member)) continue;
      ++open_strands_[member];
      strand->NextRound(member);
    }
    if (open_strands_[member] > 0) return;
    if (--live.members_left == 0) Retire(stage);
  }
  if (--unfinished_ == 0 && on_end) on_end();
}

void ScheduleRun::LeaveStrand(int member, int stage) {
  if (--open_strands_[member] > 0) return;
  if (--stages_[stage]->members_left == 0) Retire(stage);
  EnterStage(member, stage + 1);
}

void ScheduleRun::Retire(int stage) {
  std::erase_if(advanced_, [&](const LiveStrand* strand) { return strand->stage() == stage; });
  retired_.push_back(std::move(stages_[stage]));
}

bool ScheduleRun::HasDisjointStrands(LiveStage& stage) {
  if (stage.strands.size() == 1) return true;
  if (stage.has_disjoint_strands) return *stage.has_disjoint_strands;
  absl::flat_hash_map<int, const LiveStrand*> users;
  bool is_disjoint = true;
  for (const auto& strand : stage.strands) {
    strand->ForEachHop([&](int channel, int64_t /*bytes*/) {
      is_disjoint &= users.try_emplace(channel, strand.get()).first->second == strand.get();
    });
  }
  return *(stage.has_disjoint_strands = is_disjoint);
}

void ScheduleRun::SkipRepeats(Picos horizon) {
  for (LiveStrand* strand : advanced_) strand->SkipRepeats(horizon);
  advanced_.clear();
}

}  // namespace podsim
