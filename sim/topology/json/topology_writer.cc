#include "podsim/sim/topology/hardware/kind_figures.h"
#include "podsim/sim/topology/json/collective_model_json.h"
#include "podsim/sim/topology/json/topology_fields.h"
#include "podsim/sim/topology/json/topology_json.h"

namespace podsim {
namespace {

void WriteFigures(const DeviceFigures& figures, JsonWriter& out) {
  const auto write = [&](std::string_view key, const auto& figure) {
    if (figure) out.Member(key, *figure);
  };
  write("memory", figures.memory);
  write("reserved", figures.reserved);
  write("alignment", figures.alignment);
  write("on_chip_memory", figures.on_chip_memory);
  write("tile_padding", figures.tile_padding);
  if (figures.flops) WriteRate("flops", *figures.flops, out);
  if (figures.memory_bandwidth) WriteRate("memory_bandwidth", *figures.memory_bandwidth, out);
  if (figures.launch_overhead) WriteNanoseconds("launch_overhead", *figures.launch_overhead, out);
  write("copy_engines", figures.copy_engines);
  write("max_in_flight", figures.max_in_flight);
}

// These are long, so they are left out where reading brings them back.
void WriteKernelFigures(const DeviceFigures& figures, const DeviceFigures& inherited,
                        JsonWriter& out) {
  if (figures.peaks != inherited.peaks) WritePeaks(*figures.peaks, out.Key("peaks"));
  if (figures.kernels != inherited.kernels) WriteKernelModel(*figures.kernels, out.Key("kernels"));
  if (figures.f16_kernels != inherited.f16_kernels)
    WriteKernelModel(*figures.f16_kernels, out.Key("f16_kernels"));
}

DeviceFigures InheritedFigures(DeviceSpec device, const TopologySpec& spec) {
  device.figures.peaks = {};
  device.figures.kernels = {};
  device.figures.f16_kernels = {};
  InheritFigures(device, spec);
  return device.figures;
}

void WriteDevice(const Topology& topology, int index, JsonWriter& out) {
  const DeviceSpec& device = topology.device(index);
  out.BeginObject().Member("name", topology.full_name(index));
  if (device.id) out.Member("id", *device.id);
  if (!device.kind.empty()) out.Member("kind", device.kind);
  if (!device.coords.empty()) out.Member("coords", device.coords);
  if (!device.coords.empty() || device.core_on_chip != 0) {
    out.Member("core_on_chip", device.core_on_chip);
  }
  if (device.id || device.slice != 0) out.Member("slice", device.slice);
  if (!device.compute_capability.empty()) {
    out.Member("compute_capability", device.compute_capability);
  }
  WriteFigures(device.figures, out);
  WriteKernelFigures(device.figures, InheritedFigures(device, topology.spec()), out);
  out.EndObject();
}

void WriteLink(const Topology& topology, const Link& link, JsonWriter& out) {
  const auto name = [&](int node) {
    return node < topology.device_count() ? topology.full_name(node) : topology.NodeName(node);
  };
  out.BeginObject().Member("from", name(link.from)).Member("to", name(link.to));
  WriteRate("bandwidth", link.bandwidth, out);
  WriteNanoseconds("latency", link.latency, out);
  if (link.one_way) out.Member("one_way", true);
  if (link.kind != LinkKind::kFabric) {
    out.Member("kind", kLinkKindNames.at(static_cast<size_t>(link.kind)));
  }
  out.EndObject();
}

}  // namespace

void WriteNanoseconds(std::string_view key, Duration time, JsonWriter& out) {
  if (time.count() % 1000 == 0) {
    out.Member(key, time.count() / 1000);
  } else {
    out.Member(key, static_cast<double>(time.count()) / 1000);
  }
}

void WriteRate(std::string_view key, double rate, JsonWriter& out) {
  constexpr double kFitsInt64 = 9e18;
  const bool is_whole =
      rate < kFitsInt64 && rate == static_cast<double>(static_cast<int64_t>(rate));
  if (is_whole) {
    out.Member(key, static_cast<int64_t>(rate));
  } else {
    out.Member(key, rate);
  }
}

std::string WriteTopology(const Topology& topology) {
  const TopologySpec& spec = topology.spec();
  JsonWriter out;
  out.BeginObject();
  if (!spec.name.empty()) out.Member("name", spec.name);
  out.Key("devices").BeginArray();
  for (int index = 0; index < topology.device_count(); ++index) {
    WriteDevice(topology, index, out);
  }
  out.EndArray().Member("switches", spec.switches).Key("links").BeginArray();
  for (const Link& link : topology.links()) WriteLink(topology, link, out);
  out.EndArray();
  if (spec.routing != Routing::kShortest) {
    out.Member("routing", kRoutingNames.at(static_cast<size_t>(spec.routing)));
  }
  if (spec.twisted) out.Member("twisted", true);
  if (spec.ordering != Ordering::kFree) {
    out.Member("ordering", kOrderingNames.at(static_cast<size_t>(spec.ordering)));
  }
  if (!spec.device_types.empty()) {
    out.Key("device_types").BeginObject();
    for (const auto& [name, type] : spec.device_types) {
      out.Key(name).BeginObject();
      if (!type.like.empty()) out.Member("like", type.like);
      if (type.priority) out.Member("priority", *type.priority);
      WriteFigures(type.figures, out);
      WriteKernelFigures(type.figures, {}, out);
      out.EndObject();
    }
    out.EndObject();
  }
  if (spec.collectives) {
    out.Key("collectives");
    WriteModel(*spec.collectives, out);
  }
  if (!spec.local_host.empty()) out.Member("local_host", spec.local_host);
  if (!spec.possible_kinds.empty()) out.Member("possible_kinds", spec.possible_kinds);
  if (!spec.assumptions.empty()) out.Member("assumptions", spec.assumptions);
  if (!spec.ops.declared().empty()) {
    out.Key("ops");
    WriteDeclaredOps(spec.ops, out);
  }
  return out.EndObject().Take();
}

}  // namespace podsim
