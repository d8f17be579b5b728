#include "podsim/sim/topology/json/collective_model_json.h"

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/topology/json/topology_fields.h"

namespace podsim {
namespace {

constexpr std::array<std::string_view, 3> kCalibrationNames = {"none", "fabric", "network"};

struct OptionalProtocolCodec {
  static Json Read(Json json) { return json; }
  static std::string Schema(SchemaDefinitions& definitions);
};

struct ModelInput : CollectiveModel {
  std::optional<Json> ll_json;
  std::optional<Json> ll128_json;
  std::optional<Json> simple_json;
  std::optional<Json> in_switch_json;
  std::optional<Json> point_to_point_json;
};

void WriteProtocol(std::string_view key, const Protocol& protocol, JsonWriter& out) {
  out.Key(key).BeginObject();
  WriteNanoseconds("setup", protocol.setup, out);
  WriteNanoseconds("hop_latency", protocol.hop_latency, out);
  WriteNanoseconds("network_hop_latency", protocol.network_hop_latency, out);
  WriteNanoseconds("ramp", protocol.ramp, out);
  out.Member("efficiency", protocol.efficiency).EndObject();
}

void WriteOptionalProtocol(std::string_view key, const std::optional<Protocol>& protocol,
                           JsonWriter& out) {
  if (protocol) {
    WriteProtocol(key, *protocol, out);
  } else {
    out.Member(key, false);
  }
}

void WriteMeasured(const std::vector<MeasuredCollective>& measured, JsonWriter& out) {
  out.Key("measured").BeginArray();
  for (const MeasuredCollective& kind : measured) {
    out.BeginObject().Member("op", kind.op).Member("devices", kind.devices);
    if (kind.across_network) out.Member("across_network", true);
    if (kind.concurrent) out.Member("concurrent", true);
    out.EndObject();
  }
  out.EndArray();
}

}  // namespace

template <>
struct Table<Protocol> {
  static constexpr std::string_view kName = "protocol";
  static Fields<Protocol> Make() {
    using P = Protocol;
    return {
        Optional<&P::setup>("setup", "Once for each collective."),
        Optional<&P::hop_latency>("hop_latency", "What software adds to each hop."),
        Optional<&P::network_hop_latency>("network_hop_latency", "More, off the fabric."),
        Optional<&P::ramp>("ramp", "Chunks add the square root of this times the transfer's time."),
        Optional<&P::efficiency, ShareCodec>("efficiency", "The share of a link that is data.")};
  }
};

template <>
struct Table<MeasuredCollective> {
  static constexpr std::string_view kName = "measured_collective";
  static Fields<MeasuredCollective> Make() {
    using M = MeasuredCollective;
    return {Required<&M::op>("op", "The collective."),
            Required<&M::devices, RangeCodec<2, limits::kDevices>>("devices", "The largest group."),
            Optional<&M::across_network>("across_network", "Whether it spanned several fabrics."),
            Optional<&M::concurrent>("concurrent", "Whether other groups ran beside it.")};
  }
};

template <>
struct Table<ModelInput> {
  static constexpr std::string_view kName = "collectives";
  static Fields<ModelInput> Make() {
    using M = ModelInput;
    using ProtocolCodec = Unread<Codec<Protocol>>;
    return {
        Optional<&M::launch_overhead>("launch_overhead", "Before any collective starts."),
        Optional<&M::ll_json, ProtocolCodec>("ll", "The protocol for small sizes."),
        Optional<&M::ll128_json, ProtocolCodec>("ll128", "The protocol for middling sizes."),
        Optional<&M::simple_json, ProtocolCodec>("simple", "The protocol for large sizes."),
        Optional<&M::in_switch_json, OptionalProtocolCodec>("in_switch",
                                                            "Reduction in the switch, or false."),
        Optional<&M::point_to_point_json, OptionalProtocolCodec>(
            "point_to_point",
            "The protocol for sends and all_to_all, or false for the usual ones."),
        Optional<&M::channels, RangeCodec<1, 256>>("channels", "The most rings at once."),
        Optional<&M::channel_bandwidth, BandwidthCodec>(
            "channel_bandwidth", "How fast a channel copies within its device."),
        Optional<&M::network_efficiency, ShareCodec>(
            "network_efficiency", "The share of a PCIe or network link that is data."),
        Optional<&M::network_ring_efficiency, ShareCodec>(
            "network_ring_efficiency", "A factor on the network's efficiency under a ring."),
        Optional<&M::network_send_efficiency, ShareCodec>(
            "network_send_efficiency", "A factor on the network's efficiency for a send."),
        Optional<&M::tree_efficiency, ShareCodec>(
            "tree_efficiency", "A factor on the fabric's efficiency under a tree."),
        Optional<&M::all_to_all_efficiency, ShareCodec>(
            "all_to_all_efficiency", "A factor on the efficiency of all_to_all."),
        Optional<&M::calibrated, EnumCodec<CalibrationReach, kCalibrationNames>>(
            "calibrated", "How far measurements back these figures."),
        Optional<&M::measured>("measured", "The collectives that they were fitted to."),
    };
  }
};

std::string OptionalProtocolCodec::Schema(SchemaDefinitions& definitions) {
  return AnyOfSchema({R"({"type":"boolean"})", Codec<Protocol>::Schema(definitions)});
}

Json CollectiveModelCodec::Read(Json json) { return json.Members(); }
std::string CollectiveModelCodec::Schema(SchemaDefinitions& definitions) {
  return Codec<ModelInput>::Schema(definitions);
}

void OverrideModel(Json json, CollectiveModel& model) {
  model.calibrated = CalibrationReach::kNone;
  ModelInput input{model};
  ReadFields(json, FieldsOf<ModelInput>(), &input);
  model = static_cast<const CollectiveModel&>(input);
  const auto read = [](const std::optional<Json>& given, Protocol& protocol) {
    if (given && !given->is_bool()) ReadFields(*given, FieldsOf<Protocol>(), &protocol);
  };
  for (const auto& given : {input.ll_json, input.ll128_json, input.simple_json}) {
    if (given && !given->is_object()) given->FailExpecting("an object");
  }
  read(input.ll_json, model.ll);
  read(input.ll128_json, model.ll128);
  read(input.simple_json, model.simple);
  const auto read_optional = [&](const std::optional<Json>& given,
                                 std::optional<Protocol>& protocol) {
    if (!given) return;
    if (given->is_bool() && !given->AsBool()) {
      protocol.reset();
      return;
    }
    if (!protocol) protocol = model.simple;
    read(given, *protocol);
  };
  read_optional(input.in_switch_json, model.in_switch);
  read_optional(input.point_to_point_json, model.point_to_point);
}

void WriteModel(const CollectiveModel& model, JsonWriter& out) {
  out.BeginObject();
  WriteNanoseconds("launch_overhead", model.launch_overhead, out);
  WriteProtocol("ll", model.ll, out);
  WriteProtocol("ll128", model.ll128, out);
  WriteProtocol("simple", model.simple, out);
  WriteOptionalProtocol("in_switch", model.in_switch, out);
  WriteOptionalProtocol("point_to_point", model.point_to_point, out);
  out.Member("channels", model.channels);
  WriteRate("channel_bandwidth", model.channel_bandwidth, out);
  out.Member("network_efficiency", model.network_efficiency)
      .Member("network_ring_efficiency", model.network_ring_efficiency)
      .Member("network_send_efficiency", model.network_send_efficiency)
      .Member("tree_efficiency", model.tree_efficiency)
      .Member("all_to_all_efficiency", model.all_to_all_efficiency)
      .Member("calibrated", kCalibrationNames.at(static_cast<size_t>(model.calibrated)));
  WriteMeasured(model.measured, out);
  out.EndObject();
}

}  // namespace podsim
