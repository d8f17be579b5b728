#include "podsim/sim/kernels/primitives/kernel_call.h"

#include <exception>

namespace podsim {
namespace {

struct KernelError : std::exception {
  explicit KernelError(absl::Status status) : refusal(std::move(status)) {}
  const char* what() const noexcept override { return "a kernel failed outside CallKernel"; }

  absl::Status refusal;
};

}  // namespace

void FailKernel(absl::Status refusal) { throw KernelError(std::move(refusal)); }

absl::Status CheckWithKernel(absl::FunctionRef<void()> kernel) {
  try {
    kernel();
  } catch (const KernelError& error) {
    return error.refusal;
  }
  return absl::OkStatus();
}

}  // namespace podsim
