// Reads a topology in any form, real machines' printouts among them:
//
//   FakeCluster cluster(LoadTopology("nvidia-smi-topo.txt", {.gpu = "H100", .hosts = 4}));

#pragma once

#include <string_view>

#include "podsim/sim/topology/machine_options.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// `name` is a preset, JSON or a path. The file may be podsim's own, `nvidia-smi topo -m` output,
// rocm-smi's or amd-smi's topology, NCCL or RCCL XML, a jax.devices() printout, a TPU TopologyProto
// or a TF_CONFIG; its contents decide. Throws BadInput, also for an option that does not apply.
Topology LoadTopology(std::string_view name, const MachineOptions& options = {});

}  // namespace podsim
