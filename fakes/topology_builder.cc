#include "podsim/fakes/topology_builder.h"

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/check.h"

namespace podsim {

TopologyBuilder& TopologyBuilder::Hosts(int count, std::string job) {
  hosts_.push_back({std::move(job), count, {{"CPU", 1}}});
  return *this;
}

TopologyBuilder& TopologyBuilder::Devices(std::string type, int count,
                                          const DeviceFigures& figures) {
  if (hosts_.empty()) Hosts(1, "localhost");
  hosts_.back().devices.push_back({std::move(type), count, figures});
  return *this;
}

TopologyBuilder& TopologyBuilder::Type(const std::string& name, DeviceType type) {
  spec_.device_types[name] = std::move(type);
  return *this;
}

TopologyBuilder& TopologyBuilder::Connect(DeviceRef a, DeviceRef b, double bytes_per_second,
                                          Duration latency) {
  wires_.push_back(
      {std::move(a), std::move(b), {.bandwidth = bytes_per_second, .latency = latency}});
  return *this;
}

absl::StatusOr<Topology> TopologyBuilder::Build() const {
  TopologySpec spec = spec_;
  std::map<std::string, int> tasks;
  for (const HostGroup& hosts : hosts_) {
    if (hosts.count < 0)
      return Refuse(Reason::kMisuse, "the job ", Quoted(hosts.job), " cannot have ", hosts.count,
                    " hosts");
    for (int host = 0; host < hosts.count; ++host) {
      const int task = tasks[hosts.job];
      ++tasks[hosts.job];
      std::map<std::string, int> numbers;
      for (const auto& [type, count, figures] : hosts.devices) {
        if (!IsDeviceNameWord(type) || !IsDeviceNameWord(hosts.job) || count < 0 ||
            std::ssize(spec.devices) + count > limits::kDevices) {
          return Refuse(Reason::kMisuse, "cannot give the job ", Quoted(hosts.job), " ", count,
                        " devices of the type ", Quoted(type));
        }
        for (int i = 0; i < count; ++i) {
          spec.devices.push_back(
              {.name = {hosts.job, 0, task, type, numbers[type]}, .figures = figures});
          ++numbers[type];
        }
      }
    }
  }
  PODSIM_ASSIGN_OR_RETURN(Topology plain, Topology::Create(std::move(spec)));
  if (wires_.empty()) return plain;
  spec = plain.spec();
  std::erase_if(*spec.links, [](const Link& link) { return link.kind != LinkKind::kPcie; });
  for (const Wire& wire : wires_) {
    Link& link = spec.links->emplace_back(wire.link);
    PODSIM_ASSIGN_OR_RETURN(link.from, plain.Find(wire.a));
    PODSIM_ASSIGN_OR_RETURN(link.to, plain.Find(wire.b));
  }
  return Topology::Create(std::move(spec));
}

}  // namespace podsim
