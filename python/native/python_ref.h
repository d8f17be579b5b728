// A reference to a Python object that any thread may drop, under any lock. The object goes only at
// the next EnterPython, since dropping it may run Python code, and so wait for the GIL.
#pragma once

#include <memory>

#include "podsim/python/native/bindings.h"

namespace podsim::python {

using PythonRef = std::shared_ptr<PyObject>;

PythonRef Keep(nb::object object);

// Holds the GIL.
class EnterPython {
 public:
  EnterPython();

 private:
  nb::gil_scoped_acquire gil_;
};

}  // namespace podsim::python
