#include "podsim/sim/runtime/internal/messages.h"

#include "podsim/sim/base/internal/check.h"
#include "podsim/sim/kernels/internal/elements.h"
#include "podsim/sim/runtime/internal/schedule_values.h"

namespace podsim {
namespace {

std::array<int, 3> KeyOf(const Messages::Half& half) {
  return {half.is_send ? half.device : half.peer, half.is_send ? half.peer : half.device,
          half.channel};
}

std::string Describe(const Messages::Half& half) {
  return Cat(half.is_send ? "send" : "recv", " of ", Counted(half.bytes, "byte"),
             half.channel == 0 ? "" : Cat(" on channel ", half.channel), " at ",
             half.waiter->Locate(half.tag));
}

}  // namespace

void Messages::Post(const Half& half) {
  if (engine_.links().is_dead[half.peer]) {
    half.waiter->Ended(half.tag, {engine_.Lost({half.peer})});
    return;
  }
  const auto entry = waiting_.try_emplace(KeyOf(half)).first;
  Queue& queue = entry->second;
  if (queue.halves.empty() || queue.halves.back().is_send == half.is_send) {
    queue.halves.push_back(half);
    return;
  }
  const Half other = queue.halves[queue.taken++];
  if (queue.taken == queue.halves.size()) {
    waiting_.erase(entry);
  } else if (2 * queue.taken > queue.halves.size()) {
    queue.halves.erase(queue.halves.begin(), queue.halves.begin() + std::exchange(queue.taken, 0));
  }
  half.is_send ? Begin(half, other) : Begin(other, half);
}

void Messages::Begin(const Half& send, const Half& receive) {
  Transfer transfer{send, receive, engine_.network().now(), send.value};
  if (send.bytes != receive.bytes) {
    End(transfer,
        Refusal(
            Reason::kCollectiveMismatch,
            Cat("a send and its recv do not agree",
                SomeLines({Cat(engine_.NameDevices({send.device}), ": ", Describe(send)),
                           Cat(engine_.NameDevices({receive.device}), ": ", Describe(receive))})),
            engine_.IdsOf({send.device, receive.device})));
    return;
  }
  if (const Fault* fault = engine_.faults().Count(Fault::Kind::kFailCopy, send.device)) {
    End(transfer, engine_.Struck(*fault, send.device, "a send"));
    return;
  }
  // A message without values takes its turn in the count too.
  if (const Fault* flip = engine_.faults().Count(Fault::Kind::kFlipBit, send.device);
      flip != nullptr && send.value != nullptr) {
    Bytes bytes(send.value->bytes().begin(), send.value->bytes().end());
    FlipBit(absl::MakeSpan(bytes), flip->bit);
    transfer.value = std::make_shared<const Tensor>(WithBytes(*send.value, std::move(bytes)));
  }
  if (free_.empty()) {
    free_.push_back(transfers_.size());
    transfers_.emplace_back();
  }
  const size_t slot = free_.back();
  free_.pop_back();
  transfers_[slot] = transfer;
  engine_.network().Start(send.device, receive.device, send.bytes, this, slot);
}

void Messages::End(Transfer transfer, const absl::Status& status) {
  const Ending ending{status, engine_.network().now() - transfer.started, transfer.value.get()};
  transfer.sender.waiter->Ended(transfer.sender.tag, ending);
  transfer.receiver.waiter->Ended(transfer.receiver.tag, ending);
}

void Messages::FlowEnded(uint64_t tag) {
  free_.push_back(tag);
  End(std::move(transfers_[tag]), absl::OkStatus());
}

void Messages::FlowFailed(uint64_t tag, int from, int to) {
  free_.push_back(tag);
  End(std::move(transfers_[tag]), engine_.FlowFailure(from, to));
}

std::vector<Messages::Half> Messages::Waiting() const {
  std::vector<Half> firsts;
  for (const auto& [key, queue] : waiting_) firsts.push_back(queue.halves[queue.taken]);
  std::sort(firsts.begin(), firsts.end(),
            [](const Half& a, const Half& b) { return KeyOf(a) < KeyOf(b); });
  return firsts;
}

void Messages::FailLost() {
  for (const Half& first : Waiting()) {
    if (!engine_.links().is_dead[first.peer]) continue;
    const Queue queue = std::move(waiting_.extract(KeyOf(first)).mapped());
    for (size_t i = queue.taken; i < queue.halves.size(); ++i) {
      queue.halves[i].waiter->Ended(queue.halves[i].tag, {engine_.Lost({first.peer})});
    }
  }
}

void Messages::AddStandstills(std::vector<Standstill>& standstills) const {
  for (const Half& half : Waiting())
    standstills.push_back({{{half.device, Describe(half)}}, {half.peer}});
}

}  // namespace podsim
