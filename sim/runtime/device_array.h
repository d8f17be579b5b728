// An array that stays on one device between launches:
//
//   DeviceArray weights = *PutArray(cluster, "GPU:0", *Tensor::Of<float>({2}, {1, 2}));
//   Tensor copy = *weights.Read();
//
// Copies of a DeviceArray are one array. Its memory is freed when the last copy has gone and no
// launch needs it any more. It is lost if its device dies, even for a moment.
#pragma once

#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "podsim/sim/model/tensor.h"
#include "podsim/sim/runtime/cluster.h"
#include "podsim/sim/runtime/host_buffer.h"

namespace podsim {

struct ArrayHandle;

class DeviceArray {
 public:
  // An id.
  int device() const;
  // Its dtype and shape, without values.
  const Tensor& type() const;

  // Whether it was deleted, or donated to a launch.
  bool is_deleted() const;
  // Launches that were started before still read it.
  void Delete();

  // Blocks until the launch that makes it has ended on its device, and gives that launch's error.
  absl::Status Wait() const;
  // Waits, and then copies it to the host. It has no values if what it was made from had none.
  absl::StatusOr<Tensor> Read() const;

  // For podsim itself. These are not part of the stable interface.
  explicit DeviceArray(std::shared_ptr<ArrayHandle> handle) : handle_(std::move(handle)) {}
  ArrayHandle& handle() const { return *handle_; }

 private:
  std::shared_ptr<ArrayHandle> handle_;
};

// Allocates, and blocks while the tensor is copied. A shape-only one takes the same time and device
// memory, and no real memory.
absl::StatusOr<DeviceArray> PutArray(Cluster& cluster, const DeviceRef& device,
                                     const Tensor& tensor,
                                     const Location& where = Location::current());

}  // namespace podsim
