// The boundary of the kernels. Within it they call one another as plain functions of tensors, and
// bad operands unwind them all. Code outside it sees a status:
//
//   PODSIM_ASSIGN_OR_RETURN(Tensor joined, CallKernel([&] { return Concatenate(pieces, 0); }));

#pragma once

#include <optional>
#include <type_traits>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace podsim {

// For kernels: ends the innermost CallKernel or CheckWithKernel with this refusal.
[[noreturn]] void FailKernel(absl::Status refusal);

// Runs kernels for their checks alone.
absl::Status CheckWithKernel(absl::FunctionRef<void()> kernel);

template <typename Kernel, typename Result = std::invoke_result_t<Kernel>>
absl::StatusOr<Result> CallKernel(const Kernel& kernel) {
  std::optional<Result> result;
  absl::Status status = CheckWithKernel([&] { result.emplace(kernel()); });
  if (!status.ok()) return status;
  return *std::move(result);
}

}  // namespace podsim
