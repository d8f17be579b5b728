#pragma once

#include <memory>
#include <utility>

#include "podsim/sim/runtime/device.h"

namespace podsim {

// Passes every call on, so that a subclass overrides only what it gets wrong.
class ForwardingDevice : public Device {
 public:
  explicit ForwardingDevice(std::shared_ptr<Device> real) : real_(std::move(real)) {}

  const DeviceSpec& spec() const override { return real_->spec(); }
  MemoryStats memory() const override { return real_->memory(); }
  absl::StatusOr<Buffer> Allocate(Allocation allocation) override {
    return real_->Allocate(std::move(allocation));
  }
  absl::Status Free(Here<Buffer> buffer) override { return real_->Free(std::move(buffer)); }
  absl::StatusOr<Stream> CreateStream(std::string name) override {
    return real_->CreateStream(std::move(name));
  }
  absl::StatusOr<Event> Record(const Stream& stream) override { return real_->Record(stream); }
  absl::Status Wait(const Stream& stream, const Event& event) override {
    return real_->Wait(stream, event);
  }
  absl::StatusOr<bool> IsDone(const Event& event) override { return real_->IsDone(event); }
  absl::Status Launch(Kernel kernel) override { return real_->Launch(std::move(kernel)); }
  absl::Status CopyToDevice(CopyIn copy) override { return real_->CopyToDevice(std::move(copy)); }
  absl::Status CopyToHost(CopyOut copy) override { return real_->CopyToHost(std::move(copy)); }
  absl::Status CopyToPeer(PeerCopy copy) override { return real_->CopyToPeer(std::move(copy)); }
  absl::Status SendAndReceive(MessageGroup group) override {
    return real_->SendAndReceive(std::move(group));
  }
  absl::Status Collective(CollectiveLaunch launch) override {
    return real_->Collective(std::move(launch));
  }
  absl::Status Synchronize(const Stream& stream) override { return real_->Synchronize(stream); }
  absl::Status SynchronizeAll() override { return real_->SynchronizeAll(); }
  absl::Status Cancel(const Stream& stream, absl::Status why) override {
    return real_->Cancel(stream, std::move(why));
  }

 protected:
  Device& real() const { return *real_; }

 private:
  std::shared_ptr<Device> real_;
};

}  // namespace podsim
