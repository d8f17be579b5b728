// A pod's computer that is a Python object. podsim/jax_pod/computer.py has the one for JAX.
#pragma once

#include <memory>

#include "podsim/fakes/pjrt/computer.h"
#include "podsim/python/native/bindings.h"

namespace podsim::python {

std::shared_ptr<pjrt::Computer> ComputerOf(nb::object computer);

}  // namespace podsim::python
