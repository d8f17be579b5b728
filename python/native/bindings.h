// The parts of the module podsim._native. python/podsim/_native.pyi describes it for Python.
#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

#include "absl/status/status.h"

namespace podsim::python {

namespace nb = nanobind;

// Raises podsim.Refusal unless the status is fine. It needs the GIL.
void RaiseIfRefused(const absl::Status& status);
// With U+FFFD for bytes that are not UTF-8.
nb::str TextOf(std::string_view text);

void BindScenarios(nb::module_& module);
void BindPod(nb::module_& module);
void BindRanks(nb::module_& module);

}  // namespace podsim::python
