// A PJRT plug-in whose devices are those of a pod.
#pragma once

#include <memory>

namespace podsim::pjrt {

class Pod;

// What a plug-in's GetPjrtApi returns.
const void* PluginTable();

// The next client that is created gets this pod.
void OfferPod(std::shared_ptr<Pod> pod);

}  // namespace podsim::pjrt
