// Reading and writing topology files.
#pragma once

#include <filesystem>
#include <optional>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/model/json/op_json.h"
#include "podsim/sim/topology/machine_options.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// Describe the value, and leave it for ReadTopology.
struct TopologyCodec {
  PODSIM_CODEC_FUNCTIONS(Json);
};
struct DeviceTypesCodec {
  PODSIM_CODEC_FUNCTIONS(Json);
};

// What a topology declares, and what a scenario may add to it.
struct Declarations {
  std::optional<Json> device_types;
  std::optional<Json> ops;
};

template <typename Struct>
Fields<Struct> DeclarationFields() {
  return {
      Optional<&Declarations::device_types, DeviceTypesCodec>(
          "device_types", "New device types, or figures for every device of a type."),
      Optional<&Declarations::ops, OpsCodec>("ops", "New ops, or more kernels for known ones.")};
}

// Reads a real machine's file, and gives nothing for a topology file of podsim's own. The readers
// need libraries that this target must not bring, so the caller hands them in.
using MachineImporter = std::optional<TopologySpec> (*)(std::string_view contents,
                                                        const std::string& file,
                                                        const MachineOptions& options);

// `json` is a preset's name, a path from `folder`, or an object.
Topology ReadTopology(Json json, const std::filesystem::path& folder, const Declarations& more = {},
                      MachineImporter importer = nullptr);
// From a command line: a preset's name, a path or JSON.
Topology ReadTopologyArgument(std::string_view text, const Declarations& more = {},
                              MachineImporter importer = nullptr);

// In device-list form, with links. It reads back to the same topology.
std::string WriteTopology(const Topology& topology);

}  // namespace podsim
