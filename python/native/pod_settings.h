// The settings of a fake pod, which Python passes as JSON.
#pragma once

#include <string>
#include <vector>

#include "podsim/fakes/pjrt/pod.h"

namespace podsim::python {

// Throws BadInput. It gives a pod whose faults have been injected.
absl::StatusOr<std::shared_ptr<pjrt::Pod>> PodOfSettings(const std::string& json,
                                                         std::shared_ptr<pjrt::Computer> computer);

}  // namespace podsim::python
