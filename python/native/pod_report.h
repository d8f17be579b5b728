// What a script did on a pod, as JSON and for people.
#pragma once

#include <string>

#include "podsim/fakes/pjrt/pod_usage.h"
#include "podsim/sim/topology/topology.h"

namespace podsim::python {

// An object with the keys of a `run`, and the script's programs and collectives.
std::string PodReportJson(const Topology& topology, const pjrt::PodUsage& usage);
std::string PodSummary(const Topology& topology, const pjrt::PodUsage& usage);

}  // namespace podsim::python
