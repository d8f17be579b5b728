// Copies, kernels and collectives reach the bytes of their ranges, and no others.
#include <algorithm>

#include "podsim/fakes/conformance/internal/checks.h"
#include "podsim/sim/base/support/text.h"

namespace podsim::conformance {
namespace {

void CopiesRoundTrip(Probe& probe) {
  for (const int64_t bytes : {1, 7, 4096, (1 << 20) + 3}) {
    const Data data = Pattern(bytes, bytes);
    ExpectData(Download(probe.device(), probe.Upload(probe.device(), data)), data,
               Cat("a round trip of ", Counted(bytes, "byte")));
  }
}

void CopyToDeviceKeepsToItsRange(Probe& probe) {
  Device& device = probe.device();
  const Buffer buffer = probe.Upload(device, Pattern(1));
  Must(device.CopyToDevice({.from = HostBuffer::Of(Pattern(2, 9)), .to = {buffer, 21, 9}}));
  ExpectData(Download(device, buffer), Spliced(Pattern(1), 21, Pattern(2, 9)),
             "after a copy to bytes 21 to 29");
}

void CopyToHostKeepsToItsRange(Probe& probe) {
  Device& device = probe.device();
  const Buffer buffer = probe.Upload(device, Pattern(1));
  HostBuffer memory = HostBuffer::Of(Pattern(2));
  // The callback keeps the memory alive.
  Must(device.CopyToHost({.from = {buffer, 21, 9},
                          .to = HostBuffer::Borrow(memory.bytes().data() + 5, 9),
                          .done = [memory](const absl::Status&) {}}));
  Must(device.Synchronize({}));
  ExpectData(memory.Read<uint8_t>(), Spliced(Pattern(2), 5, Slice(Pattern(1), 21, 9)),
             "after a copy from bytes 21 to 29 to the host's bytes 5 to 13");
}

void CheckPeerCopy(Probe& probe, Device& target) {
  const Buffer from = probe.Upload(probe.device(), Pattern(1));
  const Buffer to = probe.Upload(target, Pattern(2));
  Must(probe.device().CopyToPeer({.from = {from, 3, 17}, .to = {to, 40, 17}}));
  ExpectData(Download(probe.device(), from), Pattern(1), "the source of a copy");
  ExpectData(Download(target, to), Spliced(Pattern(2), 40, Slice(Pattern(1), 3, 17)),
             "after a copy from bytes 3 to 19 to bytes 40 to 56");
}

void CopiesWithinADevice(Probe& probe) { CheckPeerCopy(probe, probe.device()); }
void CopiesBetweenDevices(Probe& probe) { CheckPeerCopy(probe, probe.peer()); }

void KernelsSeeTheirRangesInOrder(Probe& probe) {
  Device& device = probe.device();
  const Buffer a = probe.Upload(device, Pattern(1));
  const Buffer b = probe.Upload(device, Pattern(2));
  const auto body = [](const KernelData& data) {
    if (data.reads.size() != 2 || data.writes.size() != 2 || data.reads[0].size() != 8 ||
        data.reads[1].size() != 4 || data.writes[0].size() != 8 || data.writes[1].size() != 4) {
      return absl::InternalError("the kernel's memory has other sizes than its ranges");
    }
    std::copy(data.reads[0].begin(), data.reads[0].end(), data.writes[0].begin());
    std::transform(data.reads[1].begin(), data.reads[1].end(), data.writes[1].begin(),
                   [](std::byte byte) { return ~byte; });
    return absl::OkStatus();
  };
  Must(device.Launch({.name = "copy and invert",
                      .reads = {{b, 16, 8}, {a, 4, 4}},
                      .writes = {{a, 32, 8}, {a, 4, 4}},
                      .body = body}));
  Data wanted = Spliced(Pattern(1), 32, Slice(Pattern(2), 16, 8));
  for (int i = 4; i < 8; ++i) wanted[i] ^= 0xff;
  ExpectData(Download(device, a), wanted, "the buffer that a kernel writes");
  ExpectData(Download(device, b), Pattern(2), "the buffer that a kernel reads");
}

void AllReduceSumsOverTheGroup(Probe& probe) {
  const auto bytes_of = [](const std::vector<float>& values) {
    return HostBuffer::Of(values).Read<uint8_t>();
  };
  Device* const members[] = {&probe.device(), &probe.peer()};
  if (!members[0]->spec().id || !members[1]->spec().id) Skip("a group needs devices with ids");
  const std::vector<int> group = {*members[0]->spec().id, *members[1]->spec().id};
  const Buffer buffers[] = {probe.Upload(*members[0], bytes_of({1, 2})),
                            probe.Upload(*members[1], bytes_of({10, 20}))};
  for (int i = 0; i < 2; ++i) {
    const absl::Status launched =
        members[i]->Collective({.input = buffers[i], .output = buffers[i], .group = group});
    // Or the first would wait for the second for ever.
    if (!launched.ok() && i == 1) members[0]->Cancel({}, launched).IgnoreError();
    Must(launched);
  }
  for (int i = 0; i < 2; ++i)
    ExpectData(Download(*members[i], buffers[i]), bytes_of({11, 22}), Cat("member ", i, "'s sum"));
}

void GroupedMessagesSwapTwoBuffers(Probe& probe) {
  Device* const members[] = {&probe.device(), &probe.peer()};
  if (!members[0]->spec().id || !members[1]->spec().id) Skip("a message needs devices with ids");
  std::vector<Buffer> received;
  for (int i = 0; i < 2; ++i) {
    const int peer = *members[1 - i]->spec().id;
    const Buffer sent = probe.Upload(*members[i], Pattern(1 + i));
    received.push_back(probe.Upload(*members[i], Pattern(3)));
    const absl::Status launched =
        members[i]->SendAndReceive({.sends = {{sent, peer}}, .receives = {{received[i], peer}}});
    // Or the first would wait for the second for ever.
    if (!launched.ok() && i == 1) members[0]->Cancel({}, launched).IgnoreError();
    Must(launched);
  }
  for (int i = 0; i < 2; ++i)
    ExpectData(Download(*members[i], received[i]), Pattern(2 - i),
               Cat("what member ", i, " received"));
}

}  // namespace

Checks DataChecks() {
  static constexpr Check kChecks[] = {
      PODSIM_NAMED_CHECK(CopiesRoundTrip),
      PODSIM_NAMED_CHECK(CopyToDeviceKeepsToItsRange),
      PODSIM_NAMED_CHECK(CopyToHostKeepsToItsRange),
      PODSIM_NAMED_CHECK(CopiesWithinADevice),
      PODSIM_NAMED_CHECK(CopiesBetweenDevices),
      PODSIM_NAMED_CHECK(KernelsSeeTheirRangesInOrder),
      PODSIM_NAMED_CHECK(AllReduceSumsOverTheGroup),
      PODSIM_NAMED_CHECK(GroupedMessagesSwapTwoBuffers),
  };
  return kChecks;
}

}  // namespace podsim::conformance
