// What the importers of GPU hosts share.

#pragma once

#include <string_view>
#include <vector>

#include "podsim/sim/formats/internal/printout.h"
#include "podsim/sim/topology/internal/gpu_catalog.h"
#include "podsim/sim/topology/internal/gpu_host.h"
#include "podsim/sim/topology/machine_options.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// The options that any file of one GPU host takes, and `more`.
std::vector<std::string_view> GpuHostOptions(std::vector<std::string_view> more = {});

// The model that the options name, or else the guess, which is noted with its `reason`.
const GpuModel& ChooseGpu(Printout& printout, std::string_view guess, std::string_view reason);
// The rate that the options give, or else the usual one beside that model, which is noted.
double ChooseNicBandwidth(Printout& printout, const GpuModel* gpu);

// The cluster of as many such hosts as the options ask for. `socket` takes a NIC if one is needed.
// `gpu` is null for a model that podsim does not know.
TopologySpec ClusterOf(GpuHost host, int socket, const GpuModel* gpu, const MachineOptions& options,
                       Printout& printout);

}  // namespace podsim
