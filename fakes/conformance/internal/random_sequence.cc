#include "podsim/fakes/conformance/internal/random_sequence.h"

#include <algorithm>

#include "podsim/sim/base/support/random.h"
#include "podsim/sim/base/support/text.h"

namespace podsim::conformance {
namespace {

constexpr int kSteps = 60;
constexpr int kStreamsEach = 3;
constexpr int kBuffersEach = 3;

// Plays random ops on random streams. Each op first waits for the last use of its buffers, so the
// sequence has no races, and every correct device shows the same results for a seed.
class SequencePlayer {
 public:
  SequencePlayer(Probe& probe, const std::vector<Lane>& lanes, uint64_t seed)
      : probe_(probe), random_(seed, "device ops"), lanes_(lanes) {
    for (const std::shared_ptr<Device>& device : probe.devices()) {
      for (int i = 0; i < kBuffersEach; ++i) slots_.push_back({NewBuffer(*device)});
    }
  }

  void Step(bool with_kernels) {
    lane_ = Below(std::ssize(lanes_));
    const int own = lane_ / kStreamsEach * kBuffersEach + Below(kBuffersEach);
    // Each kind of step takes the draws from the bound before it up to its own.
    constexpr int kCopyFromHostEnd = 4;
    constexpr int kCopyBackEnd = 8;
    constexpr int kSynchronizeEnd = 9;
    constexpr int kReplaceEnd = 10;
    constexpr int kCopyAcrossEnd = 14;
    constexpr int kComputeEnd = 19;
    constexpr int kFailEnd = 20;
    const int draw = Below(with_kernels ? kFailEnd : kReplaceEnd);
    if (draw < kCopyFromHostEnd) {
      CopyFromHost(own);
    } else if (draw < kCopyBackEnd) {
      CopyBack(own, DrawRange(own));
    } else if (draw < kSynchronizeEnd) {
      Must(device().Synchronize(stream()));
    } else if (draw < kReplaceEnd) {
      Replace(own);
    } else if (draw < kCopyAcrossEnd) {
      CopyAcross(own);
    } else if (draw < kComputeEnd) {
      Compute(own);
    } else {
      FailAndRecover();
    }
  }

  std::vector<Observation> Finish() {
    for (int slot = 0; slot < std::ssize(slots_); ++slot) {
      lane_ = slot / kBuffersEach * kStreamsEach;
      CopyBack(slot, slots_[slot].buffer);
    }
    for (const std::shared_ptr<Device>& each : probe_.devices()) Must(each->SynchronizeAll());
    std::vector<Observation> seen;
    for (const Started& op : started_) {
      const absl::Status status = op.done.Await();
      if (absl::IsUnimplemented(status)) Must(status);
      seen.push_back({op.step, status.code(), op.host.Read<uint8_t>()});
    }
    return seen;
  }

 private:
  struct Slot {
    Buffer buffer;
    // The lane of the last op on any part of the buffer, and an event just after that op.
    int lane = -1;
    Event last_use;
  };
  struct Started {
    std::string step;
    Callback done;
    HostBuffer host;
  };

  Device& device() const { return *lanes_[lane_].device; }
  const Stream& stream() const { return lanes_[lane_].stream; }
  int Below(int64_t bound) { return static_cast<int>(random_.Below(bound)); }

  Buffer NewBuffer(Device& owner) {
    constexpr int kOneLargeIn = 4;
    constexpr int kLargeBytes = 20000;
    constexpr int kSmallBytes = 200;
    const bool is_large = Below(kOneLargeIn) == 0;
    const int bytes = 1 + Below(is_large ? kLargeBytes : kSmallBytes);
    return probe_.Upload(owner, Pattern(random_.Next(), bytes));
  }

  Range DrawRange(int slot) {
    const Buffer& buffer = slots_[slot].buffer;
    const int offset = Below(buffer.bytes);
    return {buffer, offset, 1 + Below(buffer.bytes - offset)};
  }

  static std::string Describe(int slot, const Range& range) {
    return Cat("bytes ", range.offset, " to ", range.offset + range.bytes - 1, " of buffer ", slot);
  }

  Done Note(std::string_view what, const HostBuffer& host = {}) {
    started_.push_back({Cat("op ", started_.size(), " (", what, ", on stream ",
                            lane_ % kStreamsEach, " of device ", lane_ / kStreamsEach, ")"),
                        probe_.NewCallback(), host});
    return started_.back().done;
  }

  void WaitForLastUse(int slot) {
    if (slots_[slot].lane >= 0 && slots_[slot].lane != lane_)
      Must(device().Wait(stream(), slots_[slot].last_use));
  }

  void MarkUse(int slot) {
    slots_[slot].lane = lane_;
    slots_[slot].last_use = Must(device().Record(stream()));
  }

  void CopyFromHost(int slot) {
    const Range to = DrawRange(slot);
    WaitForLastUse(slot);
    Must(device().CopyToDevice({.from = HostBuffer::Of(Pattern(random_.Next(), to.bytes)),
                                .to = to,
                                .stream = stream(),
                                .done = Note(Cat("a copy to ", Describe(slot, to)))}));
    MarkUse(slot);
  }

  void CopyBack(int slot, const Range& from) {
    const HostBuffer host = HostBuffer::Zeros(from.bytes);
    WaitForLastUse(slot);
    Must(device().CopyToHost({.from = from,
                              .to = host,
                              .stream = stream(),
                              .done = Note(Cat("a copy from ", Describe(slot, from)), host)}));
    MarkUse(slot);
  }

  void CopyAcross(int source) {
    const int target =
        (source + 1 + Below(std::ssize(slots_) - 1)) % static_cast<int>(slots_.size());
    Range from = DrawRange(source);
    Range to = DrawRange(target);
    from.bytes = std::min(from.bytes, to.bytes);
    to.bytes = from.bytes;
    for (const int slot : {source, target}) WaitForLastUse(slot);
    Must(device().CopyToPeer(
        {.from = from,
         .to = to,
         .stream = stream(),
         .done = Note(Cat("a copy from ", Describe(source, from), " to ", Describe(target, to)))}));
    for (const int slot : {source, target}) MarkUse(slot);
  }

  void Compute(int target) {
    const int first = target - target % kBuffersEach;
    const int source = first + (target + 1 + Below(kBuffersEach - 1)) % kBuffersEach;
    const Range from = DrawRange(source);
    const Range to = DrawRange(target);
    const auto mix = [](const KernelData& data) {
      const absl::Span<const uint8_t> input = data.Read<uint8_t>(0);
      const absl::Span<uint8_t> output = data.Write<uint8_t>(0);
      for (size_t i = 0; i < output.size(); ++i)
        output[i] = static_cast<uint8_t>(output[i] * 3 + input[i % input.size()]);
      return absl::OkStatus();
    };
    for (const int slot : {source, target}) WaitForLastUse(slot);
    Must(device().Launch({.name = "mix",
                          .reads = {from, to},
                          .writes = {to},
                          .cost = {.time = std::chrono::microseconds(Below(100))},
                          .body = mix,
                          .stream = stream(),
                          .done = Note(Cat("a kernel that mixes ", Describe(source, from), " into ",
                                           Describe(target, to)))}));
    for (const int slot : {source, target}) MarkUse(slot);
  }

  // No event follows the failure, as device.h leaves open whether one passes an error on.
  void FailAndRecover() {
    Must(device().Launch({.name = "failing",
                          .body = [](const KernelData&) { return absl::DataLossError("planned"); },
                          .stream = stream(),
                          .done = Note("a kernel that fails")}));
    Note("Synchronize after a kernel that fails")(device().Synchronize(stream()));
  }

  void Replace(int slot) {
    WaitForLastUse(slot);
    Must(device().Synchronize(stream()));
    probe_.Free(slots_[slot].buffer);
    slots_[slot] = {NewBuffer(device())};
  }

  Probe& probe_;
  RandomStream random_;
  // Each device's, one after another.
  std::vector<Lane> lanes_;
  std::vector<Slot> slots_;
  // Of the present step.
  int lane_ = 0;
  std::vector<Started> started_;
};

}  // namespace

std::vector<Lane> CreateLanes(const DevicesUnderTest& devices) {
  std::vector<Lane> lanes;
  for (const std::shared_ptr<Device>& device : devices) {
    for (int i = 0; i < kStreamsEach; ++i)
      lanes.push_back({device.get(), i == 0 ? Stream() : Must(device->CreateStream("random"))});
  }
  return lanes;
}

std::vector<Observation> PlayRandomSequence(Probe& probe, const std::vector<Lane>& lanes,
                                            uint64_t seed, bool with_kernels) {
  SequencePlayer player(probe, lanes, seed);
  for (int step = 0; step < kSteps; ++step) player.Step(with_kernels);
  return player.Finish();
}

}  // namespace podsim::conformance
