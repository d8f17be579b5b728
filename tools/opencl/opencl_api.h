// OpenCL's C API, with statuses and owning handles.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <type_traits>

#include "podsim/sim/base/support/check.h"

namespace podsim::opencl {

template <auto Release>
struct Releaser {
  void operator()(auto* handle) const { Release(handle); }
};

template <typename Handle, auto Release>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<Release>>;

inline absl::Status StatusOf(cl_int code, const char* call) {
  if (code == CL_SUCCESS) return absl::OkStatus();
  const std::string message = Cat(call, " fails with OpenCL's error ", code);
  if (code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_INVALID_BUFFER_SIZE)
    return Refusal(Reason::kOutOfMemory, message);
  return absl::InternalError(message);
}

}  // namespace podsim::opencl
