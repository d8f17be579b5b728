#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"

#include "podsim/sim/base/internal/files.h"
#include "podsim/sim/topology/internal/collective_model_json.h"
#include "podsim/sim/topology/internal/link_overrides.h"
#include "podsim/sim/topology/internal/link_patterns.h"
#include "podsim/sim/topology/internal/presets.h"
#include "podsim/sim/topology/internal/topology_fields.h"
#include "podsim/sim/topology/internal/topology_json.h"

namespace podsim {
namespace {

namespace fs = std::filesystem;

struct WordCodec : Codec<std::string> {
  static std::string Read(Json json) {
    if (!IsDeviceNameWord(json.AsString())) {
      json.FailExpecting("a letter, then letters, digits or underscores");
    }
    return std::string(json.AsString());
  }
};

// Whoever types "gpu" means TensorFlow's GPU, and not a new type with no kernels.
std::string UsualSpelling(std::string_view type) {
  for (const char* usual : {"CPU", "GPU", "TPU"}) {
    if (EqualsIgnoringCase(type, usual)) return usual;
  }
  return std::string(type);
}

struct TypeCodec : Codec<std::string> {
  static std::string Read(Json json) { return UsualSpelling(WordCodec::Read(json)); }
};

struct CapabilityCodec {
  static std::string Read(Json json) {
    return json.is_number() ? absl::StrFormat("%.1f", json.AsDouble())
                            : std::string(json.AsString());
  }
  static std::string Schema(SchemaDefinitions& /*definitions*/) {
    return R"({"type":["string","number"]})";
  }
};

struct DeviceNameCodec : Codec<std::string> {
  static DeviceName Read(Json json) {
    absl::StatusOr<DeviceName> name = DeviceName::Parse(json.AsString());
    if (!name.ok()) json.Fail(ToStd(name.status().message()));
    if (!name->type || !name->id) json.FailExpecting("a name with a type and a number");
    // A full name is as some system printed it.
    if (!name->IsFull()) name->type = UsualSpelling(*name->type);
    return *std::move(name);
  }
};

struct DeviceInput : DeviceSpec, DeviceFigures {
  // In a host's list, these stand for the name.
  std::string type_name;
  int count = 1;

  DeviceSpec ToSpec() const {
    DeviceSpec spec = *this;
    spec.figures = *this;
    return spec;
  }
};
struct HostDeviceInput : DeviceInput {};

template <typename Struct>
Fields<Struct> SharedDeviceFields() {
  return Fields<Struct>{
             Optional<&DeviceSpec::kind>("kind",
                                         "JAX's device_kind. A known one brings its figures."),
             Optional<&DeviceSpec::slice, IndexCodec>("slice", "The slice that it belongs to."),
             Optional<&DeviceSpec::compute_capability, CapabilityCodec>("compute_capability",
                                                                        "A GPU's, as \"8.0\"."),
         } +
         FigureFields<Struct>();
}

struct DeviceEntryCodec {
  static DeviceSpec Read(Json json);
  static std::string Schema(SchemaDefinitions& definitions);
};

struct HostInput {
  std::string job = "worker";
  int count = 1;
  std::vector<HostDeviceInput> devices;
  std::optional<Json> switches;
  std::optional<Json> links;
};

struct HostsCodec {
  static Json Read(Json json) { return json; }
  static std::string Schema(SchemaDefinitions& definitions);
};

struct DeviceTypeInput : DeviceType, DeviceFigures {};

struct TopologyInput : PresetParameters, Declarations {
  std::string name;
  std::string ignored;
  int format = 1;
  std::optional<Json> preset;
  std::vector<DeviceSpec> devices;
  std::optional<Json> hosts_json;
  std::vector<HostInput> host_groups;
  std::optional<Json> file;
  std::optional<Json> switches;
  std::optional<Json> links;
  std::optional<Json> link_kinds;
  std::optional<Routing> routing;
  std::optional<Json> collectives;
  std::string local_host;
  std::vector<std::string> assumptions;
};

using NamesCodec = Unread<Codec<std::vector<std::string>>>;

}  // namespace

template <>
struct Table<DeviceInput> {
  static constexpr std::string_view kName = "device";
  static Fields<DeviceInput> Make() {
    return Fields<DeviceInput>{
               Required<&DeviceSpec::name, DeviceNameCodec>("name", "Its TensorFlow name."),
               Optional<&DeviceSpec::id, IndexCodec>("id", "Its id, if every device gives one."),
               Optional<&DeviceSpec::coords, ListCodec<int, IndexCodec>>("coords", "x, y and z."),
               Optional<&DeviceSpec::core_on_chip, IndexCodec>("core_on_chip", "Which core it is."),
           } +
           SharedDeviceFields<DeviceInput>();
  }
};

template <>
struct Table<HostDeviceInput> {
  static constexpr std::string_view kName = "host_device";
  static Fields<HostDeviceInput> Make() {
    return Fields<HostDeviceInput>{
               Required<&DeviceInput::type_name, TypeCodec>("type", "Such as \"GPU\"."),
               Optional<&DeviceInput::count, CountCodec>("count", "How many each host has."),
           } +
           SharedDeviceFields<HostDeviceInput>();
  }
};

template <>
struct Table<HostInput> {
  static constexpr std::string_view kName = "host";
  static Fields<HostInput> Make() {
    return {
        Optional<&HostInput::job, WordCodec>("job", "\"worker\" by default. Tasks count from 0."),
        Optional<&HostInput::count, CountCodec>("count", "How many such hosts there are."),
        Required<&HostInput::devices>("devices", "The devices of each host, by type."),
        Optional<&HostInput::switches, NamesCodec>("switches", "The switches inside each host."),
        Optional<&HostInput::links, LinksCodec>("links", "The links of each host."),
    };
  }
};

template <>
struct Table<DeviceTypeInput> {
  static constexpr std::string_view kName = "device_type";
  static Fields<DeviceTypeInput> Make() {
    return Fields<DeviceTypeInput>{
               Optional<&DeviceType::like, TypeCodec>("like", "The type whose kernels it has."),
               Optional<&DeviceType::priority>("priority", "GPU has 210, CPU 60 and others 50."),
           } +
           FigureFields<DeviceTypeInput>();
  }
};

template <>
struct Table<TopologyInput> {
  static constexpr std::string_view kName = "topology";
  static Fields<TopologyInput> Make() {
    using T = TopologyInput;
    return Fields<T>{
               Optional<&T::name>("name", "What reports call it."),
               Optional<&T::ignored>("description", "For readers of the file."),
               Optional<&T::ignored>("$schema", "For editors."),
               Optional<&T::format, RangeCodec<1, 1>>("format", "The version of the file format."),
               Optional<&T::preset, Unread<Codec<std::string>>>("preset", "The preset to extend."),
               Optional<&T::slices, CountCodec>("slices", "How many times to repeat a TPU slice."),
               Optional<&T::dims, ListCodec<int, CountCodec>>("dims", "The sides of a torus."),
               Optional<&T::count, CountCodec>("count", "The number of devices on a switch."),
               Optional<&T::bandwidth, BandwidthCodec>("bandwidth",
                                                       "Of a torus's or switch's links."),
               Optional<&T::latency>("latency", "Of a torus's or switch's links."),
               Optional<&T::devices, ListCodec<DeviceSpec, DeviceEntryCodec>>(
                   "devices", "Each device, by name or as an object."),
               Optional<&T::hosts_json, HostsCodec>(
                   "hosts", "Groups of equal hosts, or how many of a GPU preset's or a file's."),
               Optional<&T::file, Unread<Codec<std::string>>>(
                   "file", "A real machine's printout to extend."),
               Optional<&T::gpu>("gpu", "The GPUs' model, such as \"H100\"."),
               Optional<&T::tpu>("tpu", "A file's TPU generation, such as \"v5e\"."),
               Optional<&T::network, EnumCodec<NetworkShape, kNetworkShapeNames>>(
                   "network", "How GPU hosts are joined."),
               Optional<&T::oversubscription, FactorCodec>("oversubscription",
                                                           "Of leaf switches. 1 by default."),
               Optional<&T::hosts_per_leaf, CountCodec>("hosts_per_leaf",
                                                        "By default, as many as fill 32 ports."),
               Optional<&T::nic_bandwidth, BandwidthCodec>("nic_bandwidth", "Of each NIC."),
               Optional<&T::nvswitch>(
                   "nvswitch", "Whether one joins the GPUs of an NCCL file without NVLinks."),
               Optional<&T::gpus_per_task, RangeCodec<0, 1024>>("gpus_per_task",
                                                                "For a TF_CONFIG."),
               Optional<&T::link_kinds, LinkKindsCodec>("link_kinds",
                                                        "Changes to every link of a kind."),
               Optional<&T::collectives, CollectiveModelCodec>(
                   "collectives", "How its collective library performs."),
               Optional<&T::local_host>("local_host",
                                        "The host that the description was written on."),
               Optional<&T::assumptions>("assumptions", "What an import had to guess."),
               Optional<&T::switches, NamesCodec>("switches", "The names of the switches."),
               Optional<&T::links, LinksCodec>("links", "Without any, a default network is laid."),
               Optional<&T::routing, EnumCodec<Routing, kRoutingNames>>("routing",
                                                                        "How routes are chosen."),
           } +
           DeclarationFields<T>();
  }
};

namespace {

std::string HostsCodec::Schema(SchemaDefinitions& definitions) {
  return AnyOfSchema(
      {CountCodec::Schema(definitions), Codec<std::vector<HostInput>>::Schema(definitions)});
}

DeviceSpec DeviceEntryCodec::Read(Json json) {
  if (json.is_string()) return {.name = DeviceNameCodec::Read(json)};
  return podsim::Read<DeviceInput>(json).ToSpec();
}

std::string DeviceEntryCodec::Schema(SchemaDefinitions& definitions) {
  return AnyOfSchema({R"({"type":"string"})", Codec<DeviceInput>::Schema(definitions)});
}

void Declare(const Declarations& declarations, TopologySpec& spec) {
  if (declarations.ops) DeclareOps(*declarations.ops, spec.ops);
  if (!declarations.device_types) return;
  for (const Json entry : *declarations.device_types) {
    if (!IsDeviceNameWord(entry.key())) entry.Fail("this cannot be the name of a device type");
    const auto input = Read<DeviceTypeInput>(entry);
    DeviceType& type = spec.device_types[UsualSpelling(entry.key())];
    if (!input.like.empty()) type.like = input.like;
    if (input.priority) type.priority = input.priority;
    DeviceFigures figures = input;
    figures.FillFrom(type.figures);
    type.figures = figures;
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

// Returns, for each host made, its group and the index of its first device.
std::vector<std::pair<const HostInput*, int>> AddHosts(Json json, const TopologyInput& input,
                                                       TopologySpec& spec) {
  int64_t total = std::ssize(spec.devices);
  for (const HostInput& group : input.host_groups) {
    if (group.devices.empty()) json["hosts"].Fail("each host needs at least one device");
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
  std::vector<std::pair<const HostInput*, int>> made;
  for (const HostInput& group : input.host_groups) {
    for (int copy = 0; copy < group.count; ++copy) {
      made.emplace_back(&group, spec.devices.size());
      const int task = next_task[group.job]++;
      std::map<std::string_view, int> next_number;
      for (const HostDeviceInput& device : group.devices) {
        for (int i = 0; i < device.count; ++i) {
          spec.devices.emplace_back(device.ToSpec()).name = {group.job, 0, task, device.type_name,
                                                             next_number[device.type_name]++};
        }
      }
    }
  }
  return made;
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
    input.host_groups = Read<std::vector<HostInput>>(*input.hosts_json);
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

void ApplyNotes(const TopologyInput& input, TopologySpec& spec) {
  if (!input.name.empty()) spec.name = input.name;
  if (input.routing) spec.routing = *input.routing;
  if (!input.local_host.empty()) spec.local_host = input.local_host;
  spec.assumptions.insert(spec.assumptions.end(), input.assumptions.begin(),
                          input.assumptions.end());
  if (spec.collectives && (input.links || input.link_kinds))
    spec.collectives->calibrated = Calibration::kNone;
  if (input.collectives)
    OverrideModel(*input.collectives,
                  spec.collectives.emplace(spec.collectives.value_or(CollectiveModel())));
}

Topology ReadObject(Json json, const Surroundings& around) {
  auto input = Read<TopologyInput>(json);
  TopologySpec spec = ReadBase(json, input, around);
  ApplyNotes(input, spec);
  const auto hosts = AddHosts(json, input, spec);
  Declare(input, spec);
  Declare(around.more, spec);

  const bool has_links =
      input.links || std::any_of(input.host_groups.begin(), input.host_groups.end(),
                                 [](const HostInput& h) { return h.links; });
  if (!has_links) {
    if (input.switches && input.switches->size() > 0) input.switches->Fail("switches need 'links'");
    if (!input.link_kinds) return Create(json, std::move(spec));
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
  for (const auto& [group, first_device] : hosts) {
    const Topology::Host* host = &devices.hosts()[devices.host_of(first_device)];
    if (group->switches) {
      for (const Json name : group->switches->Elements()) expander.DeclareSwitch(name, host);
    }
    if (group->links) expander.Expand(*group->links, host);
  }
  if (input.links) expander.Expand(*input.links);
  DropReplacedLinks(inherited, *spec.links);
  if (input.link_kinds) OverrideLinkKinds(*input.link_kinds, *spec.links);
  return Create(json, std::move(spec));
}

}  // namespace

Json TopologyCodec::Read(Json json) {
  if (!json.is_string() && !json.is_object()) json.FailExpecting("a preset, a path or an object");
  return json;
}

std::string TopologyCodec::Schema(SchemaDefinitions& definitions) {
  return AnyOfSchema({R"({"type":"string"})", Codec<TopologyInput>::Schema(definitions)});
}

Json DeviceTypesCodec::Read(Json json) {
  if (json.size() > limits::kDeviceTypes) {
    json.Fail(Cat("there are more device types than the limit of ", limits::kDeviceTypes));
  }
  return UniqueMembers(json);
}

std::string DeviceTypesCodec::Schema(SchemaDefinitions& definitions) {
  return Codec<Keyed<DeviceTypeInput>>::Schema(definitions);
}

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
