#include "podsim/fakes/devices/fake_stream.h"

#include "podsim/fakes/devices/device_state.h"

namespace podsim {
namespace {

using Kind = StreamOp::Kind;

Picos Scaled(Picos time, double factor) {
  return factor == 1 ? time : SaturatingRound(static_cast<double>(time) * factor);
}

}  // namespace

FakeStream::FakeStream(DeviceState& device, std::string name, int position)
    : device_(device),
      engine_(device.simulation().engine),
      name_(std::move(name)),
      identity_(Who(Actor::kStream, (static_cast<uint64_t>(device.index()) << 32) |
                                        static_cast<uint64_t>(position))),
      number_(device.harness().AddStream(*this)) {}

std::string FakeStream::Describe() const {
  return Cat("stream ", Quoted(name_), " of ", device_.name());
}

void FakeStream::Enqueue(StreamOp&& op) {
  const int64_t position = ended_ + std::ssize(ops_) + 1;
  op.after = device_.harness().clock();
  op.WatchHost(*this, position);
  Fiber& caller = device_.harness().scheduler().current();
  caller.StopPolling();
  if (op.body || op.done || (op.host && op.host->is_borrowed())) {
    op.owner = &caller;
    caller.streams_with_its_code.insert(number_);
  }
  if (op.kind > Kind::kWait) {
    last_work_ = position;
    last_name_ = op.name;
    last_where_ = op.where;
  }
  if (spare_.empty()) spare_.emplace_back();
  ops_.splice(ops_.end(), spare_, spare_.begin());
  ops_.back() = std::move(op);
  Pump();
}

std::shared_ptr<FakeEvent> FakeStream::Record() {
  auto event = device_.MakeObject<FakeEvent>();
  Enqueue({.kind = Kind::kRecord, .event = event});
  return event;
}

void FakeStream::Pump() {
  if (std::exchange(is_pumping_, true)) return;
  while (phase_ == Phase::kIdle && !ops_.empty()) {
    StreamOp& op = ops_.front();
    if (!op.after.IsSame(last_joined_)) clock_ = clock_.Joined(last_joined_ = op.after);
    if (std::optional<absl::Status> status = error_.ok() ? Begin(op) : error_)
      Finish(*std::move(status));
  }
  is_pumping_ = false;
}

std::optional<absl::Status> FakeStream::Begin(StreamOp& op) {
  if (op.kind == Kind::kRecord) return absl::OkStatus();
  if (op.kind == Kind::kWait && op.event->is_done) {
    clock_ = clock_.Joined(op.event->clock);
    return op.event->status;
  }
  if (op.kind == Kind::kWait) op.event->waiting.push_back(this);
  if (op.kind == Kind::kWait || !device_.TakeShare(*this, op.is_copy())) {
    phase_ = Phase::kStalled;
    return std::nullopt;
  }
  holds_share_ = true;
  began_ = engine_.network().now();
  engine_.trace_hash().Add(identity_, engine_.now());
  absl::Status status = op.CheckAccesses(*this);
  if (status.ok() && op.is_copy()) status = BeginCopy(op);
  if (status.ok() && op.kind == Kind::kCollective) status = op.LoadInput();
  if (!status.ok()) return status;
  if (op.kind == Kind::kKernel) {
    const ClusterOptions& options = device_.simulation().options;
    const double jitter =
        options.seed == 0
            ? 0
            : options.jitter * ToUnitInterval(Mix(Mix(options.seed, identity_), ended_));
    slowdown_ = engine_.faults().Slowdown(device_.index());
    RunFor(Scaled(op.time, (1 + std::max(0.0, jitter)) * slowdown_));
  } else if (op.kind == Kind::kCollective) {
    phase_ = Phase::kMeeting;
    device_.simulation().rendezvous.Arrive(
        {{device_.index(), this, ticket_}, op.group, op.call.get()}, op.channel);
  } else if (op.kind == Kind::kMessages) {
    return BeginMessages(op);
  }
  return std::nullopt;
}

std::optional<absl::Status> FakeStream::BeginMessages(StreamOp& op) {
  const std::vector<StreamMessages::Side>& sides = op.messages->sides;
  if (sides.empty()) return absl::OkStatus();
  // A receiver learns that the sender's earlier ops have ended. A sender learns nothing, since a
  // real library may buffer its message.
  const auto known = std::make_shared<const VectorClock>(clock_.With(number_, ended_));
  std::vector<Messages::Half> halves;
  for (size_t i = 0; i < sides.size(); ++i) {
    const bool is_send = sides[i].is_send;
    const Range& range = is_send ? op.reads[i] : op.writes[i - op.reads.size()];
    const Caller caller{device_.index(), this, ticket_ + i};
    Messages::Half& half = halves.emplace_back(
        Messages::Half{caller, is_send, sides[i].peer, sides[i].channel, range.bytes});
    if (!is_send) continue;
    PODSIM_ASSIGN_OR_RETURN(half.value, op.LoadMessage(i));
    half.attachment = known;
  }
  phase_ = Phase::kMessaging;
  first_message_ticket_ = ticket_;
  ticket_ += sides.size();
  for (const Messages::Half& half : halves) {
    // One that fails at once ends the op.
    if (phase_ == Phase::kMessaging) device_.simulation().messages.Post(half);
  }
  return std::nullopt;
}

void FakeStream::MessageEnded(uint64_t tag, const Ending& ending) {
  if (!ending.status.ok()) {
    device_.simulation().messages.Withdraw(this);
    Finish(ending.status);
    return;
  }
  StreamMessages& messages = *ops_.front().messages;
  StreamMessages::Side& side = messages.sides.at(tag - first_message_ticket_);
  if (!side.is_send && ending.output != nullptr) side.received = *ending.output;
  if (!side.is_send && ending.attachment != nullptr)
    clock_ = clock_.Joined(*static_cast<const VectorClock*>(ending.attachment));
  ++messages.ended;
  if (messages.ended == messages.sides.size()) Finish(absl::OkStatus());
}

absl::Status FakeStream::BeginCopy(StreamOp& op) {
  const int own = device_.index();
  if (const Fault* fault = engine_.faults().Count(Fault::Kind::kFailCopy, own))
    return engine_.Struck(*fault, own, op.Describe());
  const int host = engine_.topology().HostCpuOf(own).value_or(own);
  const int from = op.kind == Kind::kCopyIn ? host : own;
  const int to = op.kind == Kind::kCopyOut ? host : BufferOf(op.writes[0]).device->index();
  const int64_t bytes = (op.reads.empty() ? op.writes : op.reads)[0].bytes;
  if (const Fault* flip = engine_.faults().Count(Fault::Kind::kFlipBit, from))
    op.flipped_bit = flip->bit;
  if (from == to) {
    RunFor(device_.TimeOf({.bytes = SaturatingMultiply(bytes, 2)}));
  } else {
    phase_ = Phase::kFlowing;
    engine_.network().Start(from, to, bytes, this, ticket_);
  }
  return absl::OkStatus();
}

void FakeStream::RunFor(Picos time) {
  phase_ = Phase::kTimed;
  ends_ = Later(engine_.network().now(), time);
  engine_.After(time, identity_, this, ++ticket_);
}

void FakeStream::SpeedChanged() {
  if (phase_ != Phase::kTimed || ops_.front().kind != Kind::kKernel) return;
  const double before = std::exchange(slowdown_, engine_.faults().Slowdown(device_.index()));
  if (before != slowdown_) RunFor(Scaled(ends_ - engine_.network().now(), slowdown_ / before));
}

void FakeStream::Wake() {
  if (phase_ == Phase::kStalled) engine_.After(0, identity_, this, ++ticket_);
}

void FakeStream::Fire(uint64_t /*ticket*/) {
  if (phase_ == Phase::kTimed) {
    Finish(absl::OkStatus());
    return;
  }
  phase_ = Phase::kIdle;
  Pump();
}

void FakeStream::FlowEnded(uint64_t ticket) {
  if (ticket == ticket_) Finish(absl::OkStatus());
}

void FakeStream::FlowFailed(uint64_t ticket, int from, int to) {
  if (ticket == ticket_) Finish(engine_.FlowFailure(from, to));
}

void FakeStream::Ended(uint64_t ticket, const Ending& ending) {
  if (phase_ == Phase::kMessaging && ticket >= first_message_ticket_) {
    MessageEnded(ticket, ending);
    return;
  }
  // A message that was under way when its op failed.
  if (ticket != ticket_) return;
  Harness& harness = device_.harness();
  if (harness.checks && ending.status.ok()) {
    // Every member had ended its earlier ops when it arrived. A member may be a launch, and no
    // stream.
    const auto stream_of = [](const Caller* member) {
      return dynamic_cast<const FakeStream*>(member->waiter);
    };
    const bool is_told_first = stream_of(*std::ranges::find_if(ending.members, stream_of)) == this;
    if (is_told_first) {
      std::vector<VectorClock> clocks;
      std::vector<std::pair<int, int64_t>> ended;
      for (const Caller* member : ending.members) {
        const FakeStream* stream = stream_of(member);
        if (stream == nullptr) continue;
        clocks.push_back(stream->clock_);
        ended.emplace_back(stream->number_, stream->ended_);
      }
      harness.meeting_clock = VectorClock::JoinAll(clocks, std::move(ended));
    }
    clock_ = harness.meeting_clock;
  }
  Finish(ending.status, ending.output);
}

std::string FakeStream::Locate(uint64_t /*ticket*/) const {
  const std::string at = At(ops_.front().where);
  return at.empty() ? Describe() : at.substr(std::string_view(" at ").size());
}

void FakeStream::Finish(absl::Status status, const Tensor* output) {
  // Nothing that the op's body or callback enqueues may start before it has gone.
  const bool was_pumping = std::exchange(is_pumping_, true);
  StreamOp op = std::move(ops_.front());
  spare_.splice(spare_.end(), ops_, ops_.begin());
  phase_ = Phase::kIdle;
  ++ticket_;
  ++ended_;
  if (std::exchange(holds_share_, false)) {
    if (status.ok()) status = op.Apply(*this, output);
    device_.ReturnShare(op.is_copy());
    engine_.trace_hash().Add(~identity_, engine_.now());
    if (engine_.records_trace()) {
      const Duration now(engine_.now());
      engine_.Record(TraceEvent{device_.index(), name_, op.name,
                                now - Duration(engine_.network().now() - began_), now});
    }
  }
  error_.Update(status);
  Harness& harness = device_.harness();
  const bool tells = harness.checks && (op.kind == Kind::kRecord || op.done || op.body);
  const VectorClock known = tells ? clock_.With(number_, ended_) : VectorClock();
  if (op.kind == Kind::kRecord) {
    op.event->is_done = true;
    op.event->status = status;
    op.event->clock = known;
    for (FakeStream* stream : std::exchange(op.event->waiting, {})) stream->Wake();
  }
  if (op.done || op.body) {
    harness.scheduler().Call(known, [&] {
      if (op.done) op.done(status);
      // What they captured may free the op's buffers as it goes.
      op.done = nullptr;
      op.body = nullptr;
    });
  }
  harness.scheduler().Notify(synchronizers_);
  is_pumping_ = was_pumping;
  Pump();
}

void FakeStream::FailAll(const absl::Status& why) {
  if (ops_.empty()) return;
  error_.Update(why);
  if (phase_ == Phase::kMeeting) {
    device_.simulation().rendezvous.Cancel(this, why);
  } else if (phase_ != Phase::kIdle) {
    if (phase_ == Phase::kMessaging) device_.simulation().messages.Withdraw(this);
    Finish(why);
  }
}

void FakeStream::Disown(const Fiber& fiber) {
  absl::Status why;
  for (StreamOp& op : ops_) {
    if (op.owner != &fiber) continue;
    why.Update(Refuse(Reason::kPendingWork, fiber.name, " returned before ", op.Describe(),
                      " had ended on ", Describe()));
    op.done = nullptr;
    op.body = nullptr;
  }
  if (!why.ok()) FailAll(why);
}

void FakeStream::Drop() {
  is_pumping_ = true;
  std::exchange(ops_, {}).clear();
}

absl::Status FakeStream::Synchronize() {
  Harness& harness = device_.harness();
  const int64_t target = ended_ + std::ssize(ops_);
  absl::Status blocked = harness.scheduler().Block(
      synchronizers_, {[&] { return ended_ >= target; },
                       [&] { return Cat("Synchronize of stream ", Quoted(name_)); }});
  if (ended_ < target) return blocked;
  if (harness.checks) harness.Learn(clock_.With(number_, target));
  absl::Status status = std::exchange(error_, absl::OkStatus());
  status.Update(blocked);
  status.Update(device_.CheckAlive());
  return status;
}

}  // namespace podsim
