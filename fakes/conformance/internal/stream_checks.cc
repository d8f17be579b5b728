// The order of a stream, Synchronize, and `wait_for_compute`.
#include "podsim/fakes/conformance/internal/checks.h"
#include "podsim/sim/base/support/text.h"

namespace podsim::conformance {
namespace {

void LaunchReturnsBeforeItsKernelEnds(Probe& probe) {
  Expect(!probe.Hold(probe.device(), {}).was_passed(), "Launch runs the kernel to its end");
}

void CopiesRunInOrder(Probe& probe) {
  Device& device = probe.device();
  const Stream stream = Must(device.CreateStream("copies"));
  const Buffer buffer = probe.Upload(device, Pattern(0));
  std::vector<HostBuffer> seen;
  for (int i = 1; i <= 16; ++i) {
    Must(device.CopyToDevice({.from = HostBuffer::Of(Pattern(i)), .to = buffer, .stream = stream}));
    seen.push_back(StartDownload(device, buffer, stream));
  }
  Must(device.Synchronize(stream));
  for (int i = 1; i <= 16; ++i)
    ExpectData(seen[i - 1].Read<uint8_t>(), Pattern(i), Cat("the download after upload ", i));
}

void KernelsAndCopiesRunInOrder(Probe& probe) {
  Device& device = probe.device();
  const Buffer buffer = probe.Upload(device, Pattern(0));
  Gate& gate = probe.Hold(device, {.writes = {buffer}}, Pattern(1));
  const HostBuffer first = StartDownload(device, buffer);
  Must(device.CopyToDevice({.from = HostBuffer::Of(Pattern(2)), .to = buffer}));
  Data wanted = Pattern(2);
  for (int step = 1; step <= 4; ++step) {
    // No two of these commute.
    const auto apply = [step](absl::Span<uint8_t> bytes) {
      for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(byte * 3 + step);
      return absl::OkStatus();
    };
    Must(apply(absl::MakeSpan(wanted)));
    Must(device.Launch(
        {.name = "step",
         .reads = {buffer},
         .writes = {buffer},
         .body = [apply](const KernelData& data) { return apply(data.Write<uint8_t>(0)); }}));
  }
  gate.Open();
  ExpectData(Download(device, buffer), wanted, "after an upload and four kernels");
  ExpectData(first.Read<uint8_t>(), Pattern(1), "the download after a kernel");
}

void SynchronizeWaitsForItsStream(Probe& probe) {
  Device& device = probe.device();
  for (const Stream& stream : {Stream(), Must(device.CreateStream("other"))}) {
    Gate& gate = probe.Hold(device, {.stream = stream});
    gate.Open();
    Must(device.Synchronize(stream));
    Expect(gate.was_passed(), "Synchronize returns before a kernel of its stream has run");
  }
}

void SynchronizeAllWaitsForEveryStream(Probe& probe) {
  Device& device = probe.device();
  for (const Stream& stream :
       {Stream(), Must(device.CreateStream("second")), Must(device.CreateStream("third"))}) {
    Gate& gate = probe.Hold(device, {.stream = stream});
    gate.Open();
    Must(device.SynchronizeAll());
    Expect(gate.was_passed(), "SynchronizeAll returns before a kernel has run");
  }
}

void CopyToDeviceCanWaitForCompute(Probe& probe) {
  Device& device = probe.device();
  const Stream stream = Must(device.CreateStream("copies"));
  const Buffer buffer = probe.Upload(device, Pattern(0));
  Gate& gate = probe.Hold(device, {.writes = {buffer}}, Pattern(1));
  Must(device.CopyToDevice({.from = HostBuffer::Of(Pattern(2)),
                            .to = buffer,
                            .stream = stream,
                            .wait_for_compute = true}));
  gate.Open();
  Must(device.Synchronize(stream));
  ExpectData(Download(device, buffer), Pattern(2), "after an upload that waits for a kernel");
}

void CopyToHostCanWaitForCompute(Probe& probe) {
  Device& device = probe.device();
  const Stream stream = Must(device.CreateStream("copies"));
  const Buffer buffer = probe.Upload(device, Pattern(0));
  const HostBuffer host = HostBuffer::Zeros(kSize);
  Gate& gate = probe.Hold(device, {.writes = {buffer}}, Pattern(1));
  Must(device.CopyToHost({.from = buffer, .to = host, .stream = stream, .wait_for_compute = true}));
  gate.Open();
  Must(device.Synchronize(stream));
  ExpectData(host.Read<uint8_t>(), Pattern(1), "a download that waits for a kernel");
}

void CopyToPeerCanWaitForItsTargetsCompute(Probe& probe) {
  const Buffer to = probe.Upload(probe.peer(), Pattern(0));
  const Buffer from = probe.Upload(probe.device(), Pattern(2));
  Gate& gate = probe.Hold(probe.peer(), {.writes = {to}}, Pattern(1));
  Must(probe.device().CopyToPeer({.from = from, .to = to, .wait_for_compute = true}));
  gate.Open();
  Must(probe.device().Synchronize({}));
  ExpectData(Download(probe.peer(), to), Pattern(2), "after a copy that waits for a peer's kernel");
}

}  // namespace

Checks StreamChecks() {
  static constexpr Check kChecks[] = {
      PODSIM_NAMED_CHECK(LaunchReturnsBeforeItsKernelEnds),
      PODSIM_NAMED_CHECK(CopiesRunInOrder),
      PODSIM_NAMED_CHECK(KernelsAndCopiesRunInOrder),
      PODSIM_NAMED_CHECK(SynchronizeWaitsForItsStream),
      PODSIM_NAMED_CHECK(SynchronizeAllWaitsForEveryStream),
      PODSIM_NAMED_CHECK(CopyToDeviceCanWaitForCompute),
      PODSIM_NAMED_CHECK(CopyToHostCanWaitForCompute),
      PODSIM_NAMED_CHECK(CopyToPeerCanWaitForItsTargetsCompute),
  };
  return kChecks;
}

}  // namespace podsim::conformance
