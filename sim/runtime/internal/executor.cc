// The executor: a state machine for each device, which never blocks.
#include "podsim/sim/base/internal/check.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/kernels/internal/elements.h"
#include "podsim/sim/runtime/internal/deadlock.h"
#include "podsim/sim/runtime/internal/execution.h"
#include "podsim/sim/runtime/internal/fast_forward.h"
#include "podsim/sim/runtime/internal/launch_queue.h"
#include "podsim/sim/runtime/internal/order_watch.h"
#include "podsim/sim/runtime/program.h"

namespace podsim {
namespace {

using Kind = Instruction::Kind;

// Reports give an op's place in the program, and not a line of this file.
constexpr Location kNowhere;

// A call's tag is its run's rank among the ids, and its pc.
uint64_t TagOf(int rank, int pc) {
  return (static_cast<uint64_t>(rank) << 32) | static_cast<uint64_t>(pc);
}
int RankOf(uint64_t tag) { return static_cast<int>(tag >> 32); }
int PcOf(uint64_t tag) { return static_cast<int>(tag & 0xffffffff); }

class Executor final : private EventHandler, private Waiter {
 public:
  Executor(Cluster& cluster, const ProgramCode& code, Execution& execution)
      : cluster_(cluster),
        simulation_(cluster.simulation()),
        engine_(simulation_.engine),
        devices_(execution.devices),
        code_(code),
        values_(execution.values),
        tallies_(execution.tallies),
        runs_(devices_.size()),
        loop_turns_(code.switches.size()),
        fast_forward_(simulation_, code, runs_, tallies_) {}

  absl::StatusOr<RunResult> Run() {
    PODSIM_RETURN_IF_ERROR(engine_.refusal());
    PODSIM_RETURN_IF_ERROR(InternGroups());
    PrepareQueues();
    const Picos start = engine_.now();
    for (int rank = 0; rank < std::ssize(runs_); ++rank) {
      DeviceRun& run = runs_[rank];
      run.usage.device = devices_[rank];
      run.pc = code_.stretches[devices_[rank]].begin;
      run.end = code_.stretches[devices_[rank]].end;
      if (run.is_finished()) continue;
      ++unfinished_;
      engine_.After(0, Who(Actor::kProgram, rank), this, rank);
    }
    simulation_.driver_watch = [this](const std::vector<int>& /*changed*/) { FailIfLost(); };
    FailIfLost();
    const absl::Status status = simulation_.Drive(failure_, [&] { return unfinished_ == 0; });
    simulation_.driver_watch = nullptr;
    if (engine_.work() > limits::kWork) PODSIM_RETURN_IF_ERROR(BlameLongestLoop());
    if (ReasonOf(status) == Reason::kDeadlock) return WithHeldOps(status);
    PODSIM_RETURN_IF_ERROR(status);

    RunResult result{.time = Duration(engine_.now() - start), .warnings = std::move(warnings_)};
    for (const DeviceRun& run : runs_) {
      const Device* device = cluster_.device_if_made(run.usage.device);
      result.devices.emplace_back(run.usage).peak_memory =
          device == nullptr ? 0 : device->memory().peak;
    }
    return result;
  }

 private:
  absl::Status InternGroups() {
    for (const auto& grouping : code_.groupings) {
      auto& by_device = groups_.emplace_back();
      for (const std::vector<int>& ids : grouping) {
        PODSIM_ASSIGN_OR_RETURN(const Group* group, code_.groups_by_index
                                                        ? simulation_.rendezvous.Intern(ids)
                                                        : simulation_.rendezvous.GroupOf(ids));
        for (const int member : group->members) {
          if (by_device.emplace(member, group).second) continue;
          return Refuse(Reason::kInvalidCollective, engine_.NameDevices({member}),
                        " is in two groups of one op");
        }
      }
    }
    return absl::OkStatus();
  }

  // Where every op blocks, none has to wait for another, and no queue is needed.
  void PrepareQueues() {
    if (!code_.ordering || !code_.has_async_ops) return;
    const Topology& topology = engine_.topology();
    const auto limit_of = [&](int device) { return topology.device(device).figures.max_in_flight; };
    if (code_.ordering == Ordering::kNccl) order_watch_.emplace(topology.device_count());
    const bool has_limit =
        std::ranges::any_of(devices_, [&](int device) { return limit_of(device).has_value(); });
    if (code_.ordering != Ordering::kNccl && !has_limit) return;
    for (const int device : devices_) queues_.emplace_back(limit_of(device));
  }

  // The calls that a deadlock's report lists have started. This adds those that never could.
  absl::Status WithHeldOps(const absl::Status& deadlock) const {
    std::map<std::pair<int, bool>, std::vector<int>> holders;
    for (size_t rank = 0; rank < queues_.size(); ++rank) {
      const LaunchQueue::Launch* held = queues_[rank].FirstHeld();
      if (held != nullptr)
        holders[{held->first_pc, queues_[rank].is_full()}].push_back(devices_[rank]);
    }
    if (holders.empty()) return deadlock;
    std::vector<std::string> lines;
    for (const auto& [key, devices] : holders) {
      const auto& [pc, is_full] = key;
      lines.push_back(Cat(engine_.NameDevices(devices), ": ", code_.Locate(pc),
                          " has not started, since ",
                          is_full ? "max_in_flight allows no more"
                                  : "an earlier call of its communicator has not ended"));
    }
    return Refusal(Reason::kDeadlock,
                   Cat(deadlock.message(), SomeLines(lines),
                       "\n  Calls that must progress together go in one \"group\"."),
                   DevicesOf(deadlock));
  }

  absl::Status BlameLongestLoop() const {
    const auto longest = std::ranges::max_element(loop_turns_);
    if (longest == loop_turns_.end() || *longest == 0) return absl::OkStatus();
    return code_.switches[longest - loop_turns_.begin()].if_endless;
  }

  void FailIfLost() {
    if (engine_.faults().dead().empty()) return;
    std::vector<int> lost;
    std::string where;
    for (const DeviceRun& run : runs_) {
      if (run.is_finished() || !engine_.links().is_dead[run.usage.device]) continue;
      if (lost.empty()) where = code_.Locate(run.executed == 0 ? run.pc : run.pc - 1);
      lost.push_back(run.usage.device);
    }
    if (!lost.empty()) failure_.Update(WithContext(where, engine_.Lost(lost)));
  }

  // Runs a device until it blocks, begins a new turn of a loop, or ends.
  void Fire(uint64_t tag) override {
    const auto rank = static_cast<int>(tag);
    DeviceRun& run = runs_[rank];
    while (run.pc < run.end && failure_.ok()) {
      const int pc = run.pc++;
      const Instruction& op = code_.instructions[pc];
      ++run.executed;
      ++executed_;
      if (op.kind >= Kind::kRepeat) {
        if (!(op.kind <= Kind::kEndRepeat ? Turn(run, pc) : Steer(rank, pc))) continue;
        engine_.After(0, Who(Actor::kProgram, rank), this, rank);
        fast_forward_.AfterTurn(executed_);
        return;
      }
      if (absl::Status status = Issue(rank, pc); !status.ok()) Fail(TagOf(rank, pc), status);
      if (op.kind != Kind::kAllocate && op.kind != Kind::kFree && !op.goes_on &&
          Block(run, op.handle))
        return;
    }
    if (!Block(run, Instruction::kEvery)) --unfinished_;
  }

  // Returns whether the loop went back to its start.
  bool Turn(DeviceRun& run, int pc) {
    const Instruction& op = code_.instructions[pc];
    if (op.kind == Kind::kRepeat && op.amount == 0) {
      run.pc = op.operand + 1;
      return false;
    }
    if (op.kind == Kind::kRepeat) {
      run.loops.push_back({pc, op.amount});
    } else if (--run.loops.back().turns_left == 0) {
      run.loops.pop_back();
      return false;
    }
    const DeviceRun::Loop& loop = run.loops.back();
    run.pc = loop.pc + 1;
    if (run.loops.size() == 1)
      engine_.ReachStep(code_.instructions[loop.pc].amount - loop.turns_left);
    return op.kind == Kind::kEndRepeat;
  }

  // Returns whether it jumped back to the start of a loop.
  bool Steer(int rank, int pc) {
    const Instruction& op = code_.instructions[pc];
    DeviceRun& run = runs_[rank];
    if (op.tally >= 0) ++tallies_[op.tally].count;
    absl::Status status;
    if (op.kind == Kind::kJump) {
      run.pc = op.operand;
    } else if (op.kind == Kind::kEvaluate) {
      ++run.evaluated;
      engine_.AddWork(op.amount);
      status = engine_.work() > limits::kWork
                   ? TooMuchWork()
                   : values_.Evaluate(rank, code_.value_steps[op.operand]);
    } else if (const Tensor* choice = values_.Find(rank, code_.switches[op.operand].slot)) {
      const std::vector<int>& targets = code_.switches[op.operand].targets;
      const int64_t number = IntegersOf(*choice)[0];
      const auto index = static_cast<size_t>(choice->dtype() == DType::kPred ? 1 - number : number);
      run.pc = targets[std::min(index, targets.size() - 1)];
      const bool turns = index == 0 && !code_.switches[op.operand].if_endless.ok();
      loop_turns_[op.operand] = turns ? loop_turns_[op.operand] + 1 : 0;
    } else {
      status = code_.switches[op.operand].if_unknown;
    }
    if (!status.ok()) Fail(TagOf(rank, pc), status);
    return run.pc <= pc;
  }

  static int& OpenOn(DeviceRun& run, int handle) {
    if (handle == Instruction::kEvery) return run.open;
    return handle == Instruction::kBlocking ? run.open_blocking : run.open_by_handle[handle];
  }

  bool Block(DeviceRun& run, int handle) const {
    if (OpenOn(run, handle) == 0) return false;
    run.blocked_on = handle;
    run.blocked_since = run.last_start = engine_.now();
    run.last_compute_end = -1;
    return true;
  }

  absl::Status Issue(int rank, int pc) {
    const Instruction& op = code_.instructions[pc];
    DeviceRun& run = runs_[rank];
    if (op.kind == Kind::kWait) return absl::OkStatus();
    if (op.kind == Kind::kAllocate || op.kind == Kind::kFree) return ChangeMemory(run, op);
    if (op.has_site && !code_.messages[op.operand].peers.contains(run.usage.device))
      return absl::OkStatus();
    if (const int64_t most = std::max(limits::kOpsAtOnce, 16 * std::ssize(runs_)); ++open_ > most) {
      return Refuse(Reason::kLimitExceeded, "more ops are in flight than the limit of ", most);
    }
    ++run.open;
    ++OpenOn(run, op.handle);
    run.open_hash += Mix(TagOf(rank, pc), uint64_t{0});
    Buffer buffer;
    if (op.kind == Kind::kCopyIn || op.kind == Kind::kCopyOut) {
      const auto found = run.buffers.find(op.detail);
      if (found == run.buffers.end()) return NoBuffer(op.detail);
      buffer = found->second;
    }
    if (queues_.empty()) return Start(rank, pc, buffer);

    ++run.joined_ops;
    if (op.joins_next) return absl::OkStatus();
    const int ops = std::exchange(run.joined_ops, 0);
    PODSIM_RETURN_IF_ERROR(Queue(rank, {.first_pc = pc + 1 - ops, .ops = ops, .buffer = buffer}));
    StartReady(rank);
    return absl::OkStatus();
  }

  absl::Status Queue(int rank, LaunchQueue::Launch launch) {
    DeviceRun& run = runs_[rank];
    ++run.launches;
    for (int pc = launch.first_pc; pc < launch.first_pc + launch.ops; ++pc) {
      const Instruction& op = code_.instructions[pc];
      if (op.kind > Kind::kReceive) {
        launch.lanes.emplace(op.kind);
      } else if (code_.ordering == Ordering::kNccl) {
        PODSIM_ASSIGN_OR_RETURN(const Communicator communicator, CommunicatorOf(rank, op));
        launch.lanes.emplace(communicator);
        if (order_watch_) order_watch_->Issued(devices_[rank], communicator, run.launches, pc);
      }
    }
    run.open_hash += HeldHash(rank, launch);
    queues_[rank].Add(std::move(launch));
    return absl::OkStatus();
  }

  static uint64_t HeldHash(int rank, const LaunchQueue::Launch& launch) {
    return Mix(TagOf(rank, launch.first_pc), uint64_t{1});
  }

  // Returns whether any of them is an op that the device is waiting for.
  bool StartReady(int rank) {
    DeviceRun& run = runs_[rank];
    bool is_awaited = false;
    while (const std::optional<LaunchQueue::Launch> launch = queues_[rank].TakeReady()) {
      run.open_hash -= HeldHash(rank, *launch);
      is_awaited |= IsAwaited(run, code_.instructions[launch->first_pc]);
      for (int pc = launch->first_pc; pc < launch->first_pc + launch->ops; ++pc) {
        const absl::Status status = Start(rank, pc, launch->buffer);
        if (!status.ok()) Fail(TagOf(rank, pc), status);
      }
    }
    return is_awaited;
  }

  // `buffer` is that of a copy.
  absl::Status Start(int rank, int pc, const Buffer& buffer) {
    const Instruction& op = code_.instructions[pc];
    const Caller caller{devices_[rank], this, TagOf(rank, pc)};
    if (op.kind > Kind::kReceive) return Enqueue(runs_[rank], op, buffer, caller.tag);
    engine_.trace_hash().Add(caller.tag, engine_.now());
    if (engine_.records_trace()) issued_at_.emplace(caller.tag, engine_.now());
    if (op.kind == Kind::kCollective) return Meet(caller, code_.collectives[op.operand]);
    Post(caller, op);
    return absl::OkStatus();
  }

  int PeerOf(int rank, const Instruction& message) const {
    if (message.has_site) return code_.messages[message.operand].peers.at(devices_[rank]);
    if (!message.is_relative) return message.operand;
    const int64_t count = std::ssize(devices_);
    return devices_[((rank + int64_t{message.operand}) % count + count) % count];
  }

  absl::StatusOr<const Group*> GroupOf(int device, const ProgramCode::CollectiveSite& site) const {
    if (site.grouping < 0) return simulation_.rendezvous.Everyone();
    const auto own = groups_[site.grouping].find(device);
    if (own != groups_[site.grouping].end()) return own->second;
    return Refuse(Reason::kInvalidCollective, "the device is not in the group of its ",
                  site.call.ToString());
  }

  absl::StatusOr<Communicator> CommunicatorOf(int rank, const Instruction& call) const {
    if (call.kind != Kind::kCollective)
      return Communicator::OfPair(devices_[rank], PeerOf(rank, call), call.detail);
    const ProgramCode::CollectiveSite& site = code_.collectives[call.operand];
    PODSIM_ASSIGN_OR_RETURN(const Group* group, GroupOf(devices_[rank], site));
    return Communicator::OfGroup(*group, site.channel);
  }

  void Post(const Caller& caller, const Instruction& op) {
    const int rank = RankOf(caller.tag);
    Messages::Half half{caller, op.kind == Kind::kSend, PeerOf(rank, op), op.detail, op.amount};
    half.is_plain_copy = code_.messages_are_plain_copies;
    if (op.has_site && half.is_send) {
      const Tensor* value = values_.Find(rank, code_.messages[op.operand].slot);
      if (value != nullptr) half.value = std::make_shared<const Tensor>(*value);
    }
    simulation_.messages.Post(half);
  }

  absl::Status Meet(const Caller& caller, const ProgramCode::CollectiveSite& site) {
    PODSIM_ASSIGN_OR_RETURN(const Group* group, GroupOf(caller.device, site));
    const CollectiveCall* call = &site.call;
    if (const Tensor* input = values_.Find(RankOf(caller.tag), site.slot)) {
      call = &valued_calls_.emplace(caller.tag, CollectiveCall{call->spec, *input, call->bytes})
                  ->second;
    }
    simulation_.rendezvous.Arrive({caller, group, call}, site.channel);
    return absl::OkStatus();
  }

  absl::Status NoBuffer(int name) const {
    return Refuse(Reason::kInvalidProgram, "no live buffer has the name ",
                  Quoted(code_.names[name]));
  }

  absl::Status ChangeMemory(DeviceRun& run, const Instruction& op) {
    Device& device = cluster_.device(run.usage.device);
    const auto buffer = run.buffers.find(op.detail);
    if (op.kind == Kind::kFree) {
      if (buffer == run.buffers.end()) return NoBuffer(op.detail);
      run.buffers_hash -= Mix(op.detail, buffer->second.bytes);
      return device.Free({run.buffers.extract(buffer).mapped(), kNowhere});
    }
    if (op.detail != 0 && buffer != run.buffers.end()) {
      return Refuse(Reason::kInvalidProgram, "a live buffer has the name ",
                    Quoted(code_.names[op.detail]),
                    " already; free it first, or leave the name out");
    }
    PODSIM_ASSIGN_OR_RETURN(Buffer made, device.Allocate(code_.allocations[op.operand]));
    run.buffers_hash += Mix(op.detail, made.bytes);
    run.buffers.emplace(op.detail, std::move(made));
    return absl::OkStatus();
  }

  absl::Status Enqueue(DeviceRun& run, const Instruction& op, const Buffer& buffer, uint64_t tag) {
    Device& device = cluster_.device(run.usage.device);
    const auto done = [this, tag](const absl::Status& status) { Ended(tag, {status, kNever}); };
    if (op.kind == Kind::kCompute) {
      const auto& [name, cost] = code_.kernels[op.operand];
      run.usage.flops = SaturatingAdd(run.usage.flops, SaturatingRound(cost.flops));
      return device.Launch({.name = name, .cost = cost, .done = done, .where = kNowhere});
    }
    // A stream for each direction lets copies overlap compute, and each other.
    Stream& stream = copy_streams_[{run.usage.device, op.kind}];
    if (stream.object == nullptr) {
      PODSIM_ASSIGN_OR_RETURN(
          stream, device.CreateStream(op.kind == Kind::kCopyIn ? "copy in" : "copy out"));
    }
    const HostBuffer host = HostBuffer::SizeOnly(buffer.bytes);
    return op.kind == Kind::kCopyIn ? device.CopyToDevice({.from = host,
                                                           .to = buffer,
                                                           .stream = stream,
                                                           .done = done,
                                                           .where = kNowhere})
                                    : device.CopyToHost({.from = buffer,
                                                         .to = host,
                                                         .stream = stream,
                                                         .done = done,
                                                         .where = kNowhere});
  }

  void Ended(uint64_t tag, const Ending& ending) override {
    if (!ending.status.ok()) {
      Fail(tag, ending.status);
      return;
    }
    const Instruction& op = code_.instructions[PcOf(tag)];
    DeviceRun& run = runs_[RankOf(tag)];
    const Picos now = engine_.now();
    if (op.tally >= 0) {
      Tally& tally = tallies_[op.tally];
      tally = {tally.count + 1,
               tally.picoseconds + (op.kind <= Kind::kReceive ? ending.running_time : 0), now};
    }
    // Devices trace their own ops.
    if (op.kind <= Kind::kReceive) Trace(tag, op, ending.running_time);
    if (op.kind <= Kind::kReceive) Deliver(tag, op, ending);
    --open_;
    --run.open;
    --OpenOn(run, op.handle);
    run.open_hash -= Mix(tag, uint64_t{0});
    bool starts_awaited_op = false;
    if (!queues_.empty()) {
      if (order_watch_ && op.kind <= Kind::kReceive) WatchOrder(tag, ending);
      queues_[RankOf(tag)].OpEnded(PcOf(tag));
      starts_awaited_op = StartReady(RankOf(tag));
    }
    if (!IsAwaited(run, op) && !starts_awaited_op) return;

    run.last_start = std::max(run.last_start, now - ending.running_time);
    if (op.kind == Kind::kCompute) run.last_compute_end = engine_.network().now();
    const bool goes_on = OpenOn(run, *run.blocked_on) == 0;
    // Time spent behind an op of the device's own is that op's, and no wait for peers.
    if (goes_on || starts_awaited_op) AccountBlockedTime(run);
    if (!goes_on) return;
    run.blocked_on.reset();
    engine_.After(0, Who(Actor::kProgram, RankOf(tag)), this, RankOf(tag));
  }

  static bool IsAwaited(const DeviceRun& run, const Instruction& op) {
    return run.blocked_on == op.handle || run.blocked_on == Instruction::kEvery;
  }

  void AccountBlockedTime(DeviceRun& run) const {
    const Picos now = engine_.now();
    run.usage.waiting += Duration(run.last_start - run.blocked_since);
    // The op that ends last gets the rest of the time, and compute wins a tie.
    const bool ends_in_compute = run.last_compute_end == engine_.network().now();
    Duration& busy = ends_in_compute ? run.usage.computing : run.usage.transferring;
    busy += Duration(now - run.last_start);
    run.blocked_since = now;
    run.last_start = now;
  }

  // One finding is enough, so the watch ends with it.
  void WatchOrder(uint64_t tag, const Ending& ending) {
    const Communicator communicator = *CommunicatorOf(RankOf(tag), code_.instructions[PcOf(tag)]);
    const bool is_first_told = ending.members[0]->tag == tag;
    const std::optional<OppositeOrders> found =
        is_first_told ? order_watch_->Check(communicator) : std::nullopt;
    order_watch_->Ended(devices_[RankOf(tag)], communicator);
    if (!found) return;
    warnings_.push_back(
        Cat("two communicators are called in opposite orders, which can hang on NCCL: ",
            engine_.NameDevices({found->device}), " issues ", code_.Locate(found->other_pc),
            " before ", code_.Locate(found->pc), ", but ", engine_.NameDevices({found->peer}),
            " issues its side of the latter, ", code_.Locate(found->peer_pc), ", first. ",
            "Use one order, or put the calls in one \"group\"."));
    order_watch_.reset();
  }

  void Deliver(uint64_t tag, const Instruction& op, const Ending& ending) {
    int slot = ProgramCode::kNoSlot;
    if (op.kind == Kind::kCollective) slot = code_.collectives[op.operand].slot;
    if (op.kind == Kind::kReceive && op.has_site) slot = code_.messages[op.operand].slot;
    if (slot == ProgramCode::kNoSlot) return;
    if (valued_calls_.contains(tag)) valued_calls_.erase(valued_calls_.lower_bound(tag));
    if (const absl::Status status = values_.Set(RankOf(tag), slot, ending.output); !status.ok())
      Fail(tag, status);
  }

  void Trace(uint64_t tag, const Instruction& op, Picos running_time) {
    engine_.trace_hash().Add(~tag, engine_.now());
    if (!engine_.records_trace()) return;
    const Picos issued = issued_at_.extract(issued_at_.lower_bound(tag)).mapped();
    const bool is_collective = op.kind == Kind::kCollective;
    const char* direction = op.kind == Kind::kSend ? "send" : "recv";
    engine_.Record(
        TraceEvent{devices_[RankOf(tag)],
                   Cat(is_collective ? "collectives" : direction, " ",
                       op.handle < std::ssize(code_.names) ? code_.names[op.handle] : "async"),
                   is_collective ? code_.collectives[op.operand].call.ToString()
                                 : Cat(direction, " of ", FormatBytes(op.amount)),
                   Duration(issued), Duration(engine_.now()),
                   Duration(std::max<Picos>(0, engine_.now() - issued - running_time))});
  }

  void Fail(uint64_t tag, const absl::Status& status) {
    if (!failure_.ok()) return;
    // A mismatch already says where each side is.
    const std::string place =
        Cat(Locate(tag), " of ", engine_.NameDevices({devices_[RankOf(tag)]}));
    failure_ =
        ReasonOf(status) == Reason::kCollectiveMismatch ? status : WithContext(place, status);
  }

  std::string Locate(uint64_t tag) const override { return code_.Locate(PcOf(tag)); }

  Cluster& cluster_;
  Simulation& simulation_;
  Engine& engine_;
  // Indices, by rank.
  const std::vector<int>& devices_;
  const ProgramCode& code_;
  ValueStore& values_;
  std::vector<Tally>& tallies_;
  std::vector<DeviceRun> runs_;
  // By switch: how often its loop has turned since a device last left it.
  std::vector<int64_t> loop_turns_;
  FastForward fast_forward_;
  // By grouping, and then by device.
  std::vector<absl::flat_hash_map<int, const Group*>> groups_;
  // By rank. Empty where every op can start as it is issued.
  std::vector<LaunchQueue> queues_;
  std::optional<OrderWatch> order_watch_;
  std::vector<std::string> warnings_;
  std::map<std::pair<int, Kind>, Stream> copy_streams_;
  std::multimap<uint64_t, Picos> issued_at_;
  // The open calls that carry values.
  std::multimap<uint64_t, CollectiveCall> valued_calls_;
  int unfinished_ = 0;
  int64_t open_ = 0;
  int64_t executed_ = 0;
  absl::Status failure_;
};

}  // namespace

Execution::Execution(const Cluster& cluster, const ProgramCode& code)
    : devices(cluster.topology().numbered()),
      ranks(cluster.topology().device_count(), -1),
      values(ranks.size(), code.slots),
      tallies(code.tallies) {
  for (size_t index = 0; index < std::min(ranks.size(), code.stretches.size()); ++index) {
    const auto device = static_cast<int>(index);
    if (!cluster.topology().device(device).id &&
        code.stretches[index].end > code.stretches[index].begin)
      devices.push_back(device);
  }
  for (int rank = 0; rank < std::ssize(devices); ++rank) ranks[devices[rank]] = rank;
}

absl::StatusOr<RunResult> Execute(Cluster& cluster, const Program& program) {
  const Topology& topology = cluster.topology();
  if (std::ssize(program.code().stretches) != topology.device_count() ||
      program.code().numbered != topology.numbered() || program.code().ids != topology.ids())
    return Refuse(Reason::kMisuse, "the program was built for a topology with other devices");
  Execution execution(cluster, program.code());
  return Execute(cluster, program.code(), execution);
}

absl::StatusOr<RunResult> Execute(Cluster& cluster, const ProgramCode& code, Execution& execution) {
  return Executor(cluster, code, execution).Run();
}

}  // namespace podsim
