// What the importers of GPU hosts share.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "podsim/sim/formats/support/printout.h"
#include "podsim/sim/topology/hardware/gpu_catalog.h"
#include "podsim/sim/topology/hardware/gpu_host.h"
#include "podsim/sim/topology/machine_options.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// What a file shows of its GPUs, short of their name.
struct GpuEvidence {
  bool is_amd = false;
  std::string compute_capability;
  int gpus_on_host = 0;
  // The most NVLinks that one has.
  int nvlinks = 0;
  bool is_on_nvswitch = false;
};

// The options that any file of GPU hosts takes, and `more`.
std::vector<std::string_view> GpuHostOptions(std::vector<std::string_view> more = {});

// The model that the options name, or else the one whose name the text around a printout has, as
// a bug report's often does. Null if there is neither. Refuses a model of the other maker.
const GpuModel* NamedGpu(Printout& printout, bool is_amd);
// The named model, or else the one that fits. If several do, the printout is left open among them,
// and the one with the least memory stands in. It does so too for a listed GPU that podsim does not
// know. Null if none fits.
const GpuModel* ChooseGpu(Printout& printout, const GpuEvidence& evidence);
// A device of the chosen model, or of the unknown GPU that it stands in for.
DeviceSpec DeviceOfChosenGpu(const GpuModel& chosen, const Printout& printout);
// The preset that is most like a host of this model, or null.
const GpuMachine* MachineOf(const GpuModel* gpu);
// Whether the model is built into racks whose trays share one NVSwitch fabric.
bool IsRackModel(const GpuModel* gpu);

// Joins GPUs whose links the file does not list: as 'nvswitch' says, or else as the model's usual
// host has them.
void LayUnlistedFabric(const GpuModel& gpu, Printout& printout, GpuHost& host);

// The rate that the options give, or else the usual one beside that model, which is noted.
double ChooseNicBandwidth(Printout& printout, const GpuModel* gpu);

// The cluster of as many hosts as the options ask for. Several `hosts` share their NVSwitch.
// `gpu` is null for a model that podsim does not know.
TopologySpec ClusterOf(std::vector<GpuHost> hosts, const GpuModel* gpu,
                       const MachineOptions& options, Printout& printout);

}  // namespace podsim
