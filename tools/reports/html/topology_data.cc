#include "podsim/sim/base/json/json_writer.h"
#include "podsim/tools/reports/html/drawings.h"

namespace podsim {

std::string TopologyDrawing(const Topology& topology) {
  // More would hide the devices.
  constexpr size_t kMostLinks = 1024;
  JsonWriter out;
  out.BeginObject().Member("name", topology.spec().name).Key("hosts").BeginArray();
  for (const Topology::Host& host : topology.hosts()) out.Value(host.name);
  out.EndArray().Key("devices").BeginArray();
  for (int index = 0; index < topology.device_count(); ++index) {
    const DeviceSpec& device = topology.device(index);
    out.BeginArray().Value(topology.host_of(index)).Value(device.type()).Value(device.name.id);
    out.Value(device.id);
    if (!device.coords.empty())
      out.Value(device.coords).Value(device.core_on_chip).Value(device.slice);
    out.EndArray();
  }
  out.EndArray().Member("linkCount", topology.links().size());
  if (topology.links().size() <= kMostLinks) {
    out.Member("switches", topology.spec().switches).Key("links").BeginArray();
    for (const Link& link : topology.links()) out.Value(std::array{link.from, link.to});
    out.EndArray();
  }
  return out.EndObject().Take();
}

}  // namespace podsim
