// A topology file's keys, as they are written.
#pragma once

#include "podsim/sim/topology/hardware/presets.h"
#include "podsim/sim/topology/json/topology_json.h"

namespace podsim {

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
struct HostDeviceInput : DeviceInput {
  // Of each device of the group's first host.
  std::optional<Json> each_coords;
};

struct HostInput {
  std::string job = "worker";
  int count = 1;
  std::vector<HostDeviceInput> devices;
  // How many hosts lie along x, y and z.
  std::vector<int> grid;
  std::optional<Json> switches;
  std::optional<Json> links;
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
  std::optional<Ordering> ordering;
  std::optional<Json> collectives;
  std::string local_host;
  std::vector<std::string> possible_kinds;
  std::vector<std::string> assumptions;
};

// Each throws BadInput.
TopologyInput ReadTopologyInput(Json json);
std::vector<HostInput> ReadHostInputs(Json json);
DeviceTypeInput ReadDeviceTypeInput(Json json);

// Whoever types "gpu" means TensorFlow's GPU, and not a new type with no kernels.
std::string UsualSpelling(std::string_view type);

}  // namespace podsim
