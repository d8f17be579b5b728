#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/types/span.h"

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/io/atomic_file.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/engine/survey.h"
#include "podsim/sim/formats/topology_file.h"
#include "podsim/sim/model/device_name.h"
#include "podsim/sim/scenario/display/display.h"
#include "podsim/sim/topology/hardware/presets.h"
#include "podsim/sim/topology/json/topology_fields.h"
#include "podsim/sim/topology/json/topology_json.h"
#include "podsim/sim/topology/topology.h"
#include "podsim/tools/cli/commands.h"
#include "podsim/tools/cli/outputs.h"
#include "podsim/tools/cli/topology_drawing.h"

namespace podsim {
namespace {

constexpr size_t kMostListed = 32;
constexpr size_t kMostInMatrix = 16;

std::string KindOf(LinkKind kind) {
  return std::string(kLinkKindNames.at(static_cast<size_t>(kind)));
}

std::string DescribeKinds(const Topology& topology) {
  std::map<std::vector<std::string>, int> kinds;
  for (const DeviceSpec& device : topology.devices()) {
    const DeviceFigures& figures = device.figures;
    if (device.id && !topology.spec().possible_kinds.empty()) {
      ++kinds[{device.type(), "not known", "", ""}];
      continue;
    }
    const std::string usable =
        figures.memory ? FormatBytes(*figures.memory - figures.reserved.value_or(0)) : "no limit";
    ++kinds[{device.type(), device.kind, usable, figures.flops ? Cat(*figures.flops / 1e12) : ""}];
  }
  TextTable table({"count", "type", "kind", "usable memory", "TFLOP/s"});
  for (const auto& [kind, count] : kinds)
    table.Add({Cat(count), kind[0], kind[1], kind[2], kind[3]});
  return table.ToString();
}

std::string DescribeHosts(const Topology& topology) {
  TextTable table({"host", "devices", "ids", "coords"});
  for (const Topology::Host& host : absl::MakeConstSpan(topology.hosts())
                                        .first(std::min(kMostListed, topology.hosts().size()))) {
    std::map<std::string, std::vector<int>> numbers;
    std::vector<int> ids;
    std::vector<std::string> coords;
    for (const int index : host.devices) {
      const DeviceSpec& device = topology.device(index);
      numbers[device.type()].push_back(*device.name.id);
      if (device.id) ids.push_back(*device.id);
      if (!device.coords.empty() && device.core_on_chip == 0)
        coords.push_back(Cat("(", Join(device.coords, ","), ")"));
    }
    std::vector<std::string> types;
    for (const auto& [type, list] : numbers) types.push_back(Cat(type, ":", Ranges(list)));
    table.Add({Cat(host.name, host.name == topology.spec().local_host ? " (local)" : ""),
               Join(types, " "), Ranges(ids), Join(coords, " ")});
  }
  return Cat(table.ToString(), topology.hosts().size() > kMostListed
                                   ? Cat("... and ", topology.hosts().size() - kMostListed,
                                         " more; --json prints all\n")
                                   : "");
}

std::string DescribeLinks(const Topology& topology) {
  std::map<std::tuple<LinkKind, double, Duration>, int> kinds;
  for (const Link& link : topology.links()) ++kinds[{link.kind, link.bandwidth, link.latency}];
  TextTable table({"links", "kind", "bandwidth", "latency"});
  for (const auto& [figures, count] : kinds) {
    const auto& [kind, bandwidth, latency] = figures;
    table.Add({Cat(count), KindOf(kind), FormatBandwidth(bandwidth), FormatTime(latency)});
  }
  return kinds.empty() ? "" : Cat("\n", table.ToString());
}

std::string DescribeTorus(const Topology& topology) {
  std::vector<int> shape;
  std::set<int> slices;
  for (const int index : topology.numbered()) {
    const std::vector<int>& coords = topology.device(index).coords;
    shape.resize(std::max(shape.size(), coords.size()));
    for (size_t axis = 0; axis < coords.size(); ++axis)
      shape[axis] = std::max(shape[axis], coords[axis] + 1);
    slices.insert(topology.device(index).slice);
  }
  std::set<char> wrapped;
  for (const Link& link : topology.links()) {
    if (std::max(link.from, link.to) >= topology.device_count()) continue;
    const std::vector<int>& from = topology.device(link.from).coords;
    const std::vector<int>& to = topology.device(link.to).coords;
    for (size_t axis = 0; axis < std::min({from.size(), to.size(), size_t{6}}); ++axis) {
      if (std::abs(from[axis] - to[axis]) > 1) wrapped.insert("xyzuvw"[axis]);
    }
  }
  std::vector<std::string> axes;
  for (const char axis : wrapped) axes.emplace_back(1, axis);
  return Cat(slices.size() > 1 ? Cat(slices.size(), " slices of ") : "", Join(shape, "x"),
             " chips, ",
             axes.empty() ? "with no wraparound" : Cat("wrapping round in ", Join(axes)),
             topology.spec().twisted ? ", twisted" : "", "\n");
}

std::string DescribeMatrix(const Topology& topology) {
  std::vector<int> shown = topology.numbered();
  shown.resize(std::min(shown.size(), kMostInMatrix));
  std::vector<std::string> heading = {"id"};
  for (const int index : shown) heading.push_back(Cat(*topology.device(index).id));
  TextTable table(heading);
  RouteFinder routes(topology);
  for (const int from : shown) {
    std::vector<std::string> row = {Cat(*topology.device(from).id)};
    for (const int to : shown) {
      const std::optional<std::vector<Link>> route = routes.Find(from, to);
      if (!route || from == to) {
        row.emplace_back(from == to ? "." : "none");
        continue;
      }
      double narrowest = route->front().bandwidth;
      for (const Link& link : *route) narrowest = std::min(narrowest, link.bandwidth);
      row.push_back(absl::StrFormat("%.4g/%d", narrowest / 1e9, route->size()));
    }
    table.Add(std::move(row));
  }
  return Cat("GB/s and links of each route",
             shown.size() < topology.numbered().size()
                 ? Cat(", among the first ", shown.size(), " devices")
                 : "",
             "\n", table.ToString());
}

std::string DescribeNetwork(const Topology& topology) {
  if (topology.numbered().size() < 2) return "";
  const Survey survey = SurveyNetwork(topology);
  TextTable table;
  table.Add({"bisection bandwidth", Cat(FormatBandwidth(survey.bisection_bandwidth), " each way")});
  table.Add({"diameter", survey.diameter ? Cat(survey.is_diameter_exact ? "" : "at least ",
                                               Counted(*survey.diameter, "link"))
                                         : "some devices have no route between them"});
  table.Add({"timing", topology.IsCalibrated() ? "calibrated against measurements of this machine"
                                               : "uncalibrated"});
  return Cat("\n",
             topology.spec().routing == Routing::kDimensionOrder ? DescribeTorus(topology)
                                                                 : DescribeMatrix(topology),
             "\n", table.ToString());
}

std::string DescribeRoute(const Topology& topology, const std::vector<std::string>& ends) {
  std::vector<int> devices;
  for (const std::string& end : ends) {
    int id = 0;
    const absl::StatusOr<int> index =
        topology.Find(absl::SimpleAtoi(end, &id) ? DeviceRef(id) : DeviceRef(end));
    if (!index.ok()) throw BadInput(Cat("--route: ", index.status().message()));
    devices.push_back(*index);
  }
  const std::optional<std::vector<Link>> route = RouteFinder(topology).Find(devices[0], devices[1]);
  if (!route) return "there is no route\n";
  if (route->empty()) return "both are the same device\n";
  TextTable table({"from", "to", "kind", "bandwidth", "latency"});
  Link whole = {.bandwidth = route->front().bandwidth};
  for (const Link& link : *route) {
    table.Add({topology.NodeName(link.from), topology.NodeName(link.to), KindOf(link.kind),
               FormatBandwidth(link.bandwidth), FormatTime(link.latency)});
    whole = {.bandwidth = std::min(whole.bandwidth, link.bandwidth),
             .latency = Duration(SaturatingAdd(whole.latency.count(), link.latency.count()))};
  }
  return Cat(table.ToString(), Counted(std::ssize(*route), "link"), ", ",
             FormatBandwidth(whole.bandwidth), ", ", FormatTime(whole.latency), "\n");
}

}  // namespace

Topology LoadSlices(const std::string& name, int64_t slices, const MachineOptions& options) {
  if (slices == 1) return LoadTopology(name, options);
  JsonWriter preset;
  preset.BeginObject().Member("preset", name).Member("slices", slices).EndObject();
  try {
    return LoadTopology(preset.Take(), options);
  } catch (const BadInput& error) {
    throw BadInput(Cat("--slices: ", error.problem()));
  }
}

int TopologyCommand(const TopologyFlags& flags, const Console& console) {
  if (flags.list) {
    TextTable table;
    for (auto& [name, description] : ListPresets())
      table.Add({std::move(name), std::move(description)});
    console.out << table.ToString();
    return kExitPassed;
  }
  if (flags.name.empty())
    throw BadInput("podsim topology needs a preset, a file or JSON; --list shows the presets");
  CommandFiles files;
  files.AddInput(flags.name);
  files.AddOutput("--svg", flags.svg_file, OutputKind::kSvg);
  files.Check();
  const Topology machine = LoadTopology(flags.name, flags.options);
  if (flags.svg_file) WriteFileAtomically(*flags.svg_file, DrawTopology(machine));
  if (flags.json) {
    console.out << WriteTopology(machine) << '\n';
  } else if (!flags.route.empty()) {
    console.out << DescribeRoute(machine, flags.route);
  } else {
    console.out << (machine.spec().name.empty() ? "topology" : machine.spec().name) << ": "
                << Counted(std::ssize(machine.hosts()), "host") << ", "
                << Counted(machine.device_count(), "device") << ", "
                << Counted(std::ssize(machine.spec().switches), "switch", "switches") << "\n\n"
                << DescribeKinds(machine) << '\n'
                << DescribeHosts(machine) << DescribeLinks(machine) << DescribeNetwork(machine);
  }
  std::ostream& remarks = flags.json ? console.err : console.out;
  for (const std::string& sentence : machine.spec().assumptions)
    remarks << "assumed: " << sentence << '\n';
  return kExitPassed;
}

}  // namespace podsim
