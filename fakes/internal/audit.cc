#include "podsim/fakes/internal/audit.h"

#include "podsim/fakes/devices/device_state.h"

namespace podsim {
namespace {

// By index.
std::map<int, DeviceState*> MadeDevices(Cluster& cluster) {
  std::map<int, DeviceState*> devices;
  for (const FakeStream* stream : Harness::Of(cluster).streams())
    devices[stream->device().index()] = &stream->device();
  return devices;
}

}  // namespace

Audit::Audit(Cluster& cluster) : cluster_(cluster) {
  for (const auto& [index, device] : MadeDevices(cluster))
    allocated_[index] = device->memory().allocated();
}

Audit Audit::FromTheStart(Cluster& cluster) {
  Audit audit(cluster);
  audit.allocated_.clear();
  return audit;
}

std::vector<std::pair<std::string, BufferInfo>> Audit::NewBuffers() const {
  std::vector<std::pair<std::string, BufferInfo>> buffers;
  for (const auto& [index, device] : MadeDevices(cluster_)) {
    for (const BufferInfo& info :
         device->memory().List(allocated_.contains(index) ? allocated_.at(index) : 0)) {
      buffers.emplace_back(device->name(), info);
    }
  }
  return buffers;
}

absl::Status Audit::Verdict(bool allow_leaks) const {
  Harness& harness = Harness::Of(cluster_);
  std::vector<std::string> pending;
  for (const FakeStream* stream : harness.streams()) {
    if (harness.clock().Knows(stream->number(), stream->last_work())) continue;
    pending.push_back(Cat(stream->DescribeLastWork(), " on ", stream->Describe()));
  }
  const Simulation& simulation = cluster_.simulation();
  for (int device = 0; device < std::ssize(simulation.last_launches); ++device) {
    if (simulation.last_launches[device].execution == nullptr) continue;
    pending.push_back(Cat("a launch on ", cluster_.topology().ShortName(device)));
  }
  for (const absl::Status& failure : simulation.unseen_failures)
    pending.push_back(Cat("a launch that failed: ", failure.message()));
  if (!pending.empty()) {
    return Refuse(Reason::kPendingWork, "no host waited for some work", SomeLines(pending),
                  "\n  Synchronize each stream, and wait for each launch, before the end.");
  }
  if (const auto buffers = NewBuffers(); !allow_leaks && !buffers.empty()) {
    return Refuse(Reason::kLeak, Counted(std::ssize(buffers), "buffer was", "buffers were"),
                  " never freed", DescribeBuffers(buffers));
  }
  const FaultInjector& faults = cluster_.simulation().engine.faults();
  for (size_t i = 0; i < faults.size(); ++i) {
    if (faults.has_fired(i) || faults.fault(i).is_optional) continue;
    return Refuse(Reason::kFaultNeverFired, "the fault \"", faults.fault(i).ToString(),
                  "\" never fired");
  }
  return absl::OkStatus();
}

std::string DescribeBuffers(const std::vector<std::pair<std::string, BufferInfo>>& buffers) {
  std::map<std::string, std::vector<std::string>> by_origin;
  for (const auto& [device, info] : buffers) {
    by_origin[Cat(Quoted(info.name), " of ", FormatBytes(info.bytes), ", allocated",
                  At(info.where))]
        .push_back(device);
  }
  std::vector<std::string> lines;
  for (const auto& [origin, devices] : by_origin)
    lines.push_back(Cat(origin, ", on ", ListSome(devices, 4)));
  return SomeLines(lines);
}

}  // namespace podsim
