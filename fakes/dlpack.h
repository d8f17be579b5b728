// Tensors to and from DLPack. Include <dlpack/dlpack.h> to look inside one.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

#include "podsim/sim/model/tensor.h"

struct DLManagedTensor;

namespace podsim {

// The numbers of a DLDevice.
struct DLPackDevice {
  int type = 1;
  int id = 0;

  bool operator==(const DLPackDevice&) const = default;
};

// As TensorFlow maps them: CPU is kDLCPU and GPU is kDLCUDA, and any other is refused. Every
// kDLCPU device becomes "CPU:0".
absl::StatusOr<DLPackDevice> ToDLPackDevice(std::string_view device_name);
absl::StatusOr<std::string> FromDLPackDevice(DLPackDevice device);

// Calls the tensor's deleter.
struct DLPackDeleter {
  void operator()(DLManagedTensor* tensor) const;
};
using DLPackTensor = std::unique_ptr<DLManagedTensor, DLPackDeleter>;

// A copy of the values. It lies in the host's memory, whatever device it names. Refuses 8-bit
// floats and 4-bit integers.
absl::StatusOr<DLPackTensor> ToDLPack(const Tensor& tensor, std::string_view device_name = "CPU:0");

// Copies the values, with any strides. Refuses a GPU's tensor unless ToDLPack made it, since a real
// GPU's memory cannot be read.
absl::StatusOr<Tensor> FromDLPack(const DLManagedTensor& managed);

}  // namespace podsim
