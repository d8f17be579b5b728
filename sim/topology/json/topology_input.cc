#include "podsim/sim/topology/json/topology_input.h"

#include "absl/strings/str_format.h"

#include "podsim/sim/topology/internal/link_overrides.h"
#include "podsim/sim/topology/internal/link_patterns.h"
#include "podsim/sim/topology/json/collective_model_json.h"
#include "podsim/sim/topology/json/topology_fields.h"

namespace podsim {
namespace {

struct WordCodec : Codec<std::string> {
  static std::string Read(Json json) {
    if (!IsDeviceNameWord(json.AsString())) {
      json.FailExpecting("a letter, then letters, digits or underscores");
    }
    return std::string(json.AsString());
  }
};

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

struct HostsCodec {
  static Json Read(Json json) { return json; }
  static std::string Schema(SchemaDefinitions& definitions);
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
               Optional<&HostDeviceInput::each_coords,
                        Unread<Codec<std::vector<std::vector<int>>>>>(
                   "coords", "x, y and z for each of them, on the first of these hosts."),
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
        Optional<&HostInput::grid, ListCodec<int, CountCodec>>(
            "grid",
            "For devices with coords: how many hosts lie along x, y and z. Default: all along z."),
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
               Optional<&T::ignored>("written_by",
                                     "Marks a file that podsim wrote, and may replace."),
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
               Optional<&T::twisted>("twisted", "Whether each TPU slice is a twisted torus."),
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
               Optional<&T::possible_kinds>("possible_kinds",
                                            "The models that an import's file fits."),
               Optional<&T::assumptions>("assumptions", "What an import had to guess."),
               Optional<&T::switches, NamesCodec>("switches", "The names of the switches."),
               Optional<&T::links, LinksCodec>("links", "Without any, a default network is laid."),
               Optional<&T::routing, EnumCodec<Routing, kRoutingNames>>("routing",
                                                                        "How routes are chosen."),
               Optional<&T::ordering, EnumCodec<Ordering, kOrderingNames>>(
                   "ordering", "The default of a run's 'ordering'."),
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

}  // namespace

std::string UsualSpelling(std::string_view type) {
  for (const char* usual : {"CPU", "GPU", "TPU"}) {
    if (EqualsIgnoringCase(type, usual)) return usual;
  }
  return std::string(type);
}

TopologyInput ReadTopologyInput(Json json) { return Read<TopologyInput>(json); }
std::vector<HostInput> ReadHostInputs(Json json) { return Read<std::vector<HostInput>>(json); }
DeviceTypeInput ReadDeviceTypeInput(Json json) { return Read<DeviceTypeInput>(json); }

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

}  // namespace podsim
