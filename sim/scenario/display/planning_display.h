// The answers of the steps that take no virtual time, for people.
#pragma once

#include "podsim/sim/scenario/display/display.h"

namespace podsim {

std::string DisplayDevices(const Answered& answered);
std::string DisplayPlace(const Answered& answered);
std::string DisplayPartition(const Answered& answered);
std::string DisplayAssignment(const Answered& answered);
std::string DisplayPlan(const Answered& answered);
std::string DisplayMesh(const Answered& answered);
std::string DisplayClusters(const Answered& answered);
std::string DisplayLayout(const Answered& answered);
std::string DisplayReplicas(const Answered& answered);
std::string DisplayRewrite(const Answered& answered);

}  // namespace podsim
