#include "podsim/sim/formats/machines/machine_source.h"

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/machines/importers.h"
#include "podsim/sim/topology/collective_model.h"
#include "podsim/sim/topology/hardware/presets.h"
#include "podsim/sim/topology/json/collective_model_json.h"
#include "podsim/sim/topology/json/kernel_model_json.h"
#include "podsim/sim/topology/json/topology_fields.h"
#include "podsim/sim/topology/json/topology_json.h"
#include "podsim/sim/topology/machine_options.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

MachineSource MachineSource::OfArgument(std::string_view text) {
  return OfJson(
      JsonDocument::Parse(Trim(text).starts_with('{') ? std::string(text) : JsonQuote(text))
          ->root(),
      {});
}

MachineSource MachineSource::OfJson(Json json, const std::filesystem::path& folder) {
  MachineSource source;
  source.folder_ = folder;
  source.file_ = json.document().file();
  if (!TopologyCodec::Read(json).is_string()) {
    for (const Json member : json) source.Set(member.key(), JsonWriter().Value(member).Take());
    return source;
  }
  const std::filesystem::path path = folder / json.AsString();
  const bool is_preset = NamesPreset(json.AsString(), folder);
  if (!is_preset && Exists(path) && std::filesystem::is_regular_file(path) &&
      IsOwnTopology(ReadFile(path), path.string())) {
    return OfJson(JsonDocument::Load(path)->root().Members(), path.parent_path());
  }
  source.Set(is_preset ? "preset" : "file", JsonQuote(json.AsString()));
  return source;
}

void MachineSource::Set(std::string_view key, std::string json) {
  std::erase_if(members_, [&](const auto& member) { return member.first == key; });
  members_.emplace_back(key, std::move(json));
}

MachineSource MachineSource::With(const MachineOptions& options) const {
  MachineSource source = *this;
  const auto set = [&](std::string_view key, const auto& option) {
    if (option) source.Set(key, JsonWriter().Value(*option).Take());
  };
  set("gpu", options.gpu);
  set("tpu", options.tpu);
  set("twisted", options.twisted);
  set("hosts", options.hosts);
  if (options.network)
    source.Set("network", JsonQuote(kNetworkShapeNames.at(static_cast<size_t>(*options.network))));
  set("oversubscription", options.oversubscription);
  set("hosts_per_leaf", options.hosts_per_leaf);
  set("nic_bandwidth", options.nic_bandwidth);
  set("nvswitch", options.nvswitch);
  set("gpus_per_task", options.gpus_per_task);
  return source;
}

std::string MachineSource::Text(std::string_view left_out) const {
  JsonWriter out;
  out.BeginObject();
  for (const auto& [key, json] : members_) {
    if (key != left_out || json.starts_with('[')) out.Key(key).Raw(json);
  }
  return out.EndObject().Take();
}

Topology MachineSource::Load() const {
  try {
    return ReadTopology(JsonDocument::Parse(Text())->root(), folder_, {}, ImportMachine);
  } catch (const BadInput& error) {
    if (!error.place().file.empty()) throw;
    // A line of the text that was put together here would mean nothing to the user.
    throw BadInput({.file = file_}, error.problem());
  }
}

std::string MachineSource::Identity() const { return Text("hosts"); }

bool MachineSource::IsPreset() const {
  return std::ranges::any_of(members_, [](const auto& member) { return member.first == "preset"; });
}

std::string MachineSource::FileWithKernels(const DeviceSpec& fitted) const {
  const auto machine = JsonDocument::Parse(IsPreset() ? Text() : WriteTopology(Load()));
  const auto empty = JsonDocument::Parse("{}");
  const auto text_of = [](const Shared<KernelModel>& model) {
    JsonWriter out;
    if (model) WriteKernelModel(*model, out);
    return out.Take();
  };
  const Json types = machine->root().Find("device_types").value_or(empty->root());
  const std::string type = WithMembers(types.Find(fitted.type()).value_or(empty->root()),
                                       {{"kernels", text_of(fitted.figures.kernels)},
                                        {"f16_kernels", text_of(fitted.figures.f16_kernels)}});
  const std::string text =
      WithMembers(machine->root(), {{"device_types", WithMembers(types, {{fitted.type(), type}})}});
  return Cat(FormatJson(JsonDocument::Parse(text)->root()), "\n");
}

std::string MachineSource::FileWith(const CollectiveModel& model) const {
  std::string text;
  if (IsPreset()) {
    MachineSource source = *this;
    JsonWriter out;
    WriteModel(model, out);
    source.Set("collectives", out.Take());
    text = source.Text();
  } else {
    TopologySpec spec = Load().spec();
    spec.collectives = model;
    text = WriteTopology(*Topology::Create(std::move(spec)));
  }
  return Cat(FormatJson(JsonDocument::Parse(text)->root()), "\n");
}

}  // namespace podsim
