#include "podsim/fakes/device_set.h"

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/placement/passes/constraints.h"

namespace podsim {

absl::Status DeviceSet::Add(Device& device) {
  for (const Device* other : devices_) {
    if (other->spec().name != device.spec().name) continue;
    return Refuse(Reason::kAlreadyExists, "the set has ", device.spec().name.ToString(),
                  " already");
  }
  devices_.push_back(&device);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Device*>> DeviceSet::FindMatching(std::string_view pattern) const {
  PODSIM_ASSIGN_OR_RETURN(const DeviceName name, DeviceName::Parse(pattern));
  std::vector<Device*> matches = devices_;
  std::erase_if(matches, [&](const Device* device) { return !name.Matches(device->spec().name); });
  return matches;
}

absl::StatusOr<Device*> DeviceSet::Find(std::string_view name) const {
  PODSIM_ASSIGN_OR_RETURN(const std::vector<Device*> matches, FindMatching(name));
  if (matches.size() == 1) return matches[0];
  return Refuse(Reason::kUnknownDevice, Quoted(name), " must match one device, but matches ",
                matches.size());
}

absl::StatusOr<std::vector<std::string>> DeviceSet::PrioritizedTypes() const {
  PODSIM_ASSIGN_OR_RETURN(const Topology topology, ToTopology());
  return ConstraintTable(topology, false, std::nullopt).types();
}

absl::StatusOr<Topology> DeviceSet::ToTopology() const {
  TopologySpec spec;
  for (const Device* device : devices_) spec.devices.emplace_back(device->spec()).id.reset();
  return Topology::Create(std::move(spec));
}

}  // namespace podsim
