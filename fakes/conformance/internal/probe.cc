#include "podsim/fakes/conformance/internal/probe.h"

#include <algorithm>
#include <utility>

#include "podsim/sim/base/support/random.h"

namespace podsim::conformance {

Data Pattern(uint64_t salt, int64_t bytes) {
  RandomStream random(salt, "pattern");
  Data data(bytes);
  for (uint8_t& byte : data) byte = static_cast<uint8_t>(random.Next());
  return data;
}

Data Spliced(Data whole, int64_t offset, const Data& part) {
  std::copy(part.begin(), part.end(), whole.begin() + offset);
  return whole;
}

Data Slice(const Data& whole, int64_t offset, int64_t bytes) {
  return {whole.begin() + offset, whole.begin() + offset + bytes};
}

HostBuffer StartDownload(Device& device, const Range& range, const Stream& stream) {
  HostBuffer host = HostBuffer::Zeros(range.bytes);
  Must(device.CopyToHost({.from = range, .to = host, .stream = stream}));
  return host;
}

Data Download(Device& device, const Range& range) {
  const HostBuffer host = StartDownload(device, range);
  Must(device.Synchronize({}));
  return host.Read<uint8_t>();
}

Probe::~Probe() { CleanUp().IgnoreError(); }

Device& Probe::peer() const {
  if (devices_.size() < 2) Skip("the check needs a second device");
  return *devices_[1];
}

Buffer Probe::Allocate(Device& device, Allocation allocation) {
  return live_.emplace_back(&device, Must(device.Allocate(std::move(allocation)))).second;
}

Buffer Probe::Upload(Device& device, const Data& data) {
  Buffer buffer = Allocate(device, {.name = "data", .bytes = std::ssize(data)});
  Must(device.CopyToDevice({.from = HostBuffer::Of(data), .to = buffer}));
  Must(device.Synchronize({}));
  return buffer;
}

void Probe::Free(const Buffer& buffer) {
  const auto entry = std::find_if(live_.begin(), live_.end(), [&](const auto& live) {
    return live.second.object == buffer.object;
  });
  Device& device = *entry->first;
  live_.erase(entry);
  Must(device.Free(buffer));
}

Gate& Probe::Hold(Device& device, Kernel kernel, Data data) {
  const auto gate = gates_.emplace_back(std::make_shared<Gate>(options_.patience));
  kernel.name = "held";
  // What the gate is to a real device, the cost is to one in virtual time.
  kernel.cost.time = std::chrono::milliseconds(1);
  kernel.body = [gate, data = std::move(data)](const KernelData& memory) {
    absl::Status status = gate->Pass();
    if (!data.empty()) std::copy(data.begin(), data.end(), memory.Write<uint8_t>(0).begin());
    return status;
  };
  Must(device.Launch(std::move(kernel)));
  return *gate;
}

void Probe::Finish() { Must(CleanUp()); }

absl::Status Probe::CleanUp() {
  const auto gates = std::exchange(gates_, {});
  for (const std::shared_ptr<Gate>& gate : gates) gate->Open();
  absl::Status status;
  for (const std::shared_ptr<Device>& device : devices_) status.Update(device->SynchronizeAll());
  const auto live = std::exchange(live_, {});
  for (const auto& [device, buffer] : live) status.Update(device->Free(buffer));
  return status;
}

}  // namespace podsim::conformance
