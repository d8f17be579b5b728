// Makes a topology of what its file says. It starts from a preset, a real machine's printout or a
// list of devices, adds the groups of hosts and the declarations, and last lays the file's own
// links.
#include <algorithm>
#include <climits>
#include <map>

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/topology/hardware/presets.h"
#include "podsim/sim/topology/internal/host_coords.h"
#include "podsim/sim/topology/internal/link_overrides.h"
#include "podsim/sim/topology/internal/link_patterns.h"
#include "podsim/sim/topology/json/collective_model_json.h"
#include "podsim/sim/topology/json/topology_fields.h"
#include "podsim/sim/topology/json/topology_input.h"
#include "podsim/sim/topology/json/topology_json.h"

namespace podsim {
namespace {

namespace fs = std::filesystem;

void Declare(const Declarations& declarations, TopologySpec& spec) {
  if (declarations.ops) DeclareOps(*declarations.ops, spec.ops);
  if (!declarations.device_types) return;
  for (const Json entry : *declarations.device_types) {
    if (!IsDeviceNameWord(entry.key())) entry.Fail("this cannot be the name of a device type");
    const auto input = ReadDeviceTypeInput(entry);
    DeviceType& type = spec.device_types[UsualSpelling(entry.key())];
    if (!input.like.empty()) type.like = input.like;
    if (input.priority) type.priority = input.priority;
    DeviceFigures figures = input;
    figures.FillFrom(type.figures);
    type.figures = figures;
    const bool stands_for_model =
        input.memory && input.flops && UsualSpelling(entry.key()) == "GPU";
    if (stands_for_model) spec.possible_kinds.clear();
  }
  for (const Json entry : *declarations.device_types) {
    std::vector<std::string_view> known = {"CPU", "GPU", "TPU", "XLA_CPU", "XLA_GPU", "TPU_SYSTEM"};
    for (const auto& [name, type] : spec.device_types) known.emplace_back(name);
    const std::string& like = spec.device_types.find(UsualSpelling(entry.key()))->second.like;
    if (!like.empty() && std::count(known.begin(), known.end(), like) == 0) {
      entry.Fail(Unknown("device type", like, known));
    }
  }
}

Topology Create(Json json, TopologySpec spec) {
  absl::StatusOr<Topology> topology = Topology::Create(std::move(spec));
  if (!topology.ok()) json.Fail(ToStd(topology.status().message()));
  return *std::move(topology);
}

struct AddedHost {
  const HostInput* group = nullptr;
  int first_device = 0;
  // Among the hosts of its group.
  int nth = 0;
};

void AddDevicesOfHost(const HostInput& group, int task, int nth, TopologySpec& spec) {
  std::map<std::string_view, int> next_number;
  for (const HostDeviceInput& input : group.devices) {
    int& number = next_number[input.type_name];
    CoordsList coords(input.count);
    if (input.each_coords)
      coords = OnNthHost(ReadCoordsList(*input.each_coords, input.count), group.grid, nth);
    for (int i = 0; i < input.count; ++i) {
      DeviceSpec device = input.ToSpec();
      device.coords = coords[i];
      device.name = {group.job, 0, task, input.type_name, number};
      spec.devices.push_back(std::move(device));
      ++number;
    }
  }
}

// A job's tasks go on from those of the devices that are listed by name.
std::vector<AddedHost> AddHosts(Json json, const TopologyInput& input, TopologySpec& spec) {
  int64_t total = std::ssize(spec.devices);
  for (const HostInput& group : input.host_groups) {
    if (group.devices.empty()) json["hosts"].Fail("each host needs at least one device");
    if (group.grid.size() > 3 || (!group.grid.empty() && Product(group.grid) != group.count)) {
      json["hosts"].Fail(Cat("the 'grid' ", Bracketed(group.grid),
                             " needs up to three sizes that multiply to the ",
                             Counted(group.count, "host"), " of its 'count'"));
    }
    for (const HostDeviceInput& device : group.devices) {
      total += int64_t{group.count} * device.count;
      if (total > limits::kDevices) {
        json["hosts"].Fail(Cat("that is more devices than the limit of ", limits::kDevices));
      }
    }
  }
  spec.devices.reserve(total);
  std::map<std::string, int> next_task;
  for (const DeviceSpec& device : spec.devices) {
    int& next = next_task[device.name.job.value_or("localhost")];
    next = std::max(next, std::min(device.name.task.value_or(0), INT_MAX / 2) + 1);
  }
  std::vector<AddedHost> added;
  for (const HostInput& group : input.host_groups) {
    int& task = next_task[group.job];
    for (int copy = 0; copy < group.count; ++copy) {
      added.push_back({&group, static_cast<int>(spec.devices.size()), copy});
      AddDevicesOfHost(group, task, copy, spec);
      ++task;
    }
  }
  return added;
}

struct Surroundings {
  fs::path folder;
  const Declarations& more;
  MachineImporter importer;
};

fs::path ExistingPath(Json json, const fs::path& folder) {
  fs::path path = folder / json.AsString();
  if (!Exists(path)) json.Fail(Cat("there is no file ", Quoted(path.string())));
  return path;
}

// The machine that the object's other keys change.
TopologySpec ReadBase(Json json, TopologyInput& input, const Surroundings& around) {
  if (input.hosts_json && input.hosts_json->is_array()) {
    input.host_groups = ReadHostInputs(*input.hosts_json);
  } else if (input.hosts_json) {
    input.hosts = CountCodec::Read(*input.hosts_json);
  }
  const bool lists_devices = !input.devices.empty() || !input.host_groups.empty();
  if ((input.preset && input.file) || ((input.preset || input.file) && lists_devices)) {
    json.Fail(
        "a preset or a file has its own devices; give 'preset', or 'file', or 'devices' and "
        "'hosts'");
  }
  if (input.preset) return MakePreset(*input.preset, input, json);
  if (!input.file) {
    RequireOnlyParameters(json, {}, "a topology with no 'preset' or 'file'");
    return {.devices = std::move(input.devices)};
  }
  RequireOnlyParameters(json,
                        {"hosts", "gpu", "tpu", "network", "oversubscription", "hosts_per_leaf",
                         "nic_bandwidth", "nvswitch", "gpus_per_task"},
                        "a file");
  if (around.importer == nullptr)
    input.file->Fail("only LoadTopology, in podsim::formats, reads a real machine's file");
  const fs::path path = ExistingPath(*input.file, around.folder);
  std::optional<TopologySpec> spec;
  try {
    spec = around.importer(ReadFile(path), path.string(), input);
  } catch (const BadInput& error) {
    if (error.place().file.empty()) json.Fail(error.problem());
    throw;
  }
  if (!spec)
    input.file->Fail("this is a topology file already, and 'file' takes a real machine's printout");
  return *std::move(spec);
}

void ApplySettings(const TopologyInput& input, TopologySpec& spec) {
  if (!input.name.empty()) spec.name = input.name;
  if (input.twisted) spec.twisted = *input.twisted;
  if (!input.possible_kinds.empty()) spec.possible_kinds = input.possible_kinds;
  if (input.ordering) spec.ordering = *input.ordering;
  if (!input.local_host.empty()) spec.local_host = input.local_host;
  spec.assumptions.insert(spec.assumptions.end(), input.assumptions.begin(),
                          input.assumptions.end());
  if (spec.collectives && (input.links || input.link_kinds))
    spec.collectives->calibrated = CalibrationReach::kNone;
  if (!input.collectives) return;
  if (!spec.collectives) spec.collectives.emplace();
  OverrideModel(*input.collectives, *spec.collectives);
}

Topology ReadObject(Json json, const Surroundings& around) {
  auto input = ReadTopologyInput(json);
  TopologySpec spec = ReadBase(json, input, around);
  ApplySettings(input, spec);
  const std::vector<AddedHost> hosts = AddHosts(json, input, spec);
  Declare(input, spec);
  Declare(around.more, spec);

  const bool has_links =
      input.links || std::any_of(input.host_groups.begin(), input.host_groups.end(),
                                 [](const HostInput& h) { return h.links; });
  if (!has_links) {
    if (input.switches && input.switches->size() > 0) input.switches->Fail("switches need 'links'");
    if (!input.link_kinds && !input.routing) return Create(json, std::move(spec));
  }
  // Links name their ends by id or partial name, which only a topology can look up. They are
  // added to a preset's own network.
  if (has_links && !input.preset && !input.file) spec.links.emplace();
  const Topology devices = Create(json, std::move(spec));
  spec = devices.spec();
  const size_t inherited = spec.links->size();
  LinkExpander expander(devices, spec);
  if (input.switches) {
    for (const Json name : input.switches->Elements()) expander.DeclareSwitch(name);
  }
  for (const auto& [group, first_device, nth] : hosts) {
    const Topology::Host* host = &devices.hosts()[devices.host_of(first_device)];
    if (group->switches) {
      for (const Json name : group->switches->Elements()) expander.DeclareSwitch(name, host);
    }
    if (group->links) expander.Expand(*group->links, {host, group->grid, nth});
  }
  if (input.links) expander.Expand(*input.links);
  DropReplacedLinks(inherited, *spec.links);
  if (input.link_kinds) OverrideLinkKinds(*input.link_kinds, *spec.links);
  // This comes last, since the default network sets a routing of its own.
  if (input.routing) spec.routing = *input.routing;
  return Create(json, std::move(spec));
}

}  // namespace

Topology ReadTopology(Json json, const fs::path& folder, const Declarations& more,
                      MachineImporter importer) {
  if (!TopologyCodec::Read(json).is_string()) return ReadObject(json, {folder, more, importer});
  std::optional<TopologySpec> spec;
  if (NamesPreset(json.AsString(), folder)) {
    spec = MakePreset(json, {}, std::nullopt);
  } else {
    const fs::path path = ExistingPath(json, folder);
    std::string contents = ReadFile(path);
    if (importer != nullptr) spec = importer(contents, path.string(), {});
    if (!spec)
      return ReadObject(JsonDocument::Parse(std::move(contents), {path.string()})->root(),
                        {path.parent_path(), more, importer});
  }
  Declare(more, *spec);
  return Create(json, *std::move(spec));
}

Topology ReadTopologyArgument(std::string_view text, const Declarations& more,
                              MachineImporter importer) {
  const bool is_json = Trim(text).starts_with('{');
  try {
    return ReadTopology(JsonDocument::Parse(is_json ? std::string(text) : JsonQuote(text))->root(),
                        {}, more, importer);
  } catch (const BadInput& error) {
    if (is_json || !error.place().file.empty()) throw;
    // A lone word has no line or column worth giving.
    throw BadInput(error.problem());
  }
}

Topology Topology::Preset(std::string_view name) {
  const auto document = JsonDocument::Parse(JsonQuote(name));
  return podsim::Create(document->root(), MakePreset(document->root(), {}, std::nullopt));
}

Topology Topology::FromJson(std::string_view json) {
  return ReadTopology(JsonDocument::Parse(std::string(json))->root(), {});
}

}  // namespace podsim
