// The `done` of ops that succeed.
#include "podsim/fakes/conformance/internal/checks.h"
#include "podsim/sim/base/support/text.h"

namespace podsim::conformance {
namespace {

void ExpectOneSuccess(Device& device, const Callback& done, std::string_view op) {
  Must(device.Synchronize({}));
  Must(done.Await());
  Expect(done.calls() == 1, Cat("the `done` of ", op, " is called ", done.calls(), " times"));
}

void DoneOfACopyIsCalledOnce(Probe& probe) {
  Device& device = probe.device();
  const Buffer a = probe.Upload(device, Pattern(0));
  const Buffer b = probe.Upload(device, Pattern(1));
  const Callback in = probe.NewCallback();
  const Callback out = probe.NewCallback();
  const Callback across = probe.NewCallback();
  Must(device.CopyToDevice({.from = HostBuffer::Zeros(kSize), .to = a, .done = in}));
  Must(device.CopyToHost({.from = a, .to = HostBuffer::Zeros(kSize), .done = out}));
  ExpectOneSuccess(device, in, "CopyToDevice");
  ExpectOneSuccess(device, out, "CopyToHost");
  Must(device.CopyToPeer({.from = a, .to = b, .done = across}));
  ExpectOneSuccess(device, across, "CopyToPeer");
}

void DoneOfAKernelIsCalledOnceItHasEnded(Probe& probe) {
  const Callback done = probe.NewCallback();
  Gate& gate = probe.Hold(probe.device(), {.done = done});
  Expect(done.calls() == 0 || gate.was_passed(), "`done` is called before its kernel has ended");
  gate.Open();
  ExpectOneSuccess(probe.device(), done, "Launch");
}

void DoneOfADownloadSeesItsBytes(Probe& probe) {
  Device& device = probe.device();
  const HostBuffer host = HostBuffer::Zeros(kSize);
  const auto seen = std::make_shared<Data>();
  const Callback done = probe.NewCallback();
  Must(device.CopyToHost({.from = probe.Upload(device, Pattern(1)),
                          .to = host,
                          .done = [host, seen, done](const absl::Status& status) {
                            *seen = host.Read<uint8_t>();
                            done(status);
                          }}));
  ExpectOneSuccess(device, done, "CopyToHost");
  ExpectData(*seen, Pattern(1), "a download, as its `done` sees it");
}

void DoneMayEnqueue(Probe& probe) {
  Device& device = probe.device();
  const Buffer buffer = probe.Upload(device, Pattern(0));
  const HostBuffer host = HostBuffer::Zeros(kSize);
  const Callback enqueued = probe.NewCallback();
  const auto download = [&device, buffer, host, enqueued](const absl::Status&) {
    enqueued(device.CopyToHost({.from = buffer, .to = host}));
  };
  Must(device.CopyToDevice({.from = HostBuffer::Of(Pattern(1)), .to = buffer, .done = download}));
  Must(device.Synchronize({}));
  Must(enqueued.Await());
  Must(device.Synchronize({}));
  ExpectData(host.Read<uint8_t>(), Pattern(1), "a download that a `done` enqueued");
}

}  // namespace

Checks CallbackChecks() {
  static constexpr Check kChecks[] = {
      PODSIM_NAMED_CHECK(DoneOfACopyIsCalledOnce),
      PODSIM_NAMED_CHECK(DoneOfAKernelIsCalledOnceItHasEnded),
      PODSIM_NAMED_CHECK(DoneOfADownloadSeesItsBytes),
      PODSIM_NAMED_CHECK(DoneMayEnqueue),
  };
  return kChecks;
}

}  // namespace podsim::conformance
