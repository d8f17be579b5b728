#include "podsim/sim/runtime/device_array.h"

#include <algorithm>

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/kernels/primitives/tiling.h"
#include "podsim/sim/runtime/executor/array_data.h"
#include "podsim/sim/runtime/simulation/simulation.h"

namespace podsim {
namespace {

// Takes the time of a copy between the host and an array. The values do not pass through the
// device.
absl::Status Transfer(Cluster& cluster, const ArrayData& array, int64_t bytes, bool is_to_device) {
  Device& device = cluster.device(array.device_index);
  const CopyLane lane = is_to_device ? CopyLane::kArrayIn : CopyLane::kArrayOut;
  PODSIM_ASSIGN_OR_RETURN(const Stream stream,
                          cluster.simulation().CopyStream(device, array.device_index, lane));
  // A module may keep an array in fewer bytes, or outside the device's memory.
  const Range range(array.memory->buffer(), 0, std::min(bytes, array.memory->buffer().bytes));
  if (is_to_device) {
    PODSIM_RETURN_IF_ERROR(device.CopyToDevice(
        {.from = HostBuffer::SizeOnly(range.bytes), .to = range, .stream = stream, .where = {}}));
  } else {
    PODSIM_RETURN_IF_ERROR(device.CopyToHost(
        {.from = range, .to = HostBuffer::SizeOnly(range.bytes), .stream = stream, .where = {}}));
  }
  return device.Synchronize(stream);
}

absl::Status AwaitSettled(Simulation& simulation, ArrayData& array) {
  const WaitCondition settled{.is_over = [&] { return array.is_settled; },
                              .describe = [] { return "the wait for an array"; }};
  absl::Status waited = simulation.scheduler.Block(array.waiting, settled);
  if (!array.is_settled) return waited;
  VectorClock& known = simulation.scheduler.current().clock;
  known = known.Joined(array.clock);
  std::erase(simulation.unseen_failures, array.error);
  if (!array.error.ok()) simulation.Resynchronise();
  PODSIM_RETURN_IF_ERROR(array.Check(simulation));
  return waited;
}

}  // namespace

int DeviceArray::device() const { return ToInt(handle_->device_id); }
const Tensor& DeviceArray::type() const { return handle_->type; }
bool DeviceArray::is_deleted() const { return handle_->data == nullptr; }
void DeviceArray::Delete() { handle_->data.reset(); }

absl::Status DeviceArray::Wait() const {
  PODSIM_ASSIGN_OR_RETURN(Cluster* const cluster, handle_->cluster.Get());
  PODSIM_ASSIGN_OR_RETURN(const std::shared_ptr<ArrayData> array, handle_->Data());
  return AwaitSettled(cluster->simulation(), *array);
}

absl::StatusOr<Tensor> DeviceArray::Read() const {
  PODSIM_ASSIGN_OR_RETURN(Cluster* const cluster, handle_->cluster.Get());
  PODSIM_ASSIGN_OR_RETURN(const std::shared_ptr<ArrayData> array, handle_->Data());
  PODSIM_RETURN_IF_ERROR(AwaitSettled(cluster->simulation(), *array));
  PODSIM_RETURN_IF_ERROR(Transfer(*cluster, *array, type().byte_size(), /*is_to_device=*/false));
  return array->value;
}

absl::StatusOr<DeviceArray> PutArray(Cluster& cluster, const DeviceRef& device,
                                     const Tensor& tensor, const Location& where) {
  const Topology& topology = cluster.topology();
  PODSIM_ASSIGN_OR_RETURN(const int id, topology.IdOf(device));
  PODSIM_ASSIGN_OR_RETURN(Tensor type, Tensor::ShapeOnly(tensor.dtype(), tensor.shape()));
  const auto array = std::make_shared<ArrayData>();
  array->device_index = *topology.IndexOfId(id);
  array->may_have_values = tensor.has_values();
  const bool has_tiles = topology.device(array->device_index).figures.tile_padding.value_or(false);
  const int64_t bytes =
      has_tiles ? LeastTiledBytes(tensor.shape(), SizeOf(tensor.dtype())) : tensor.byte_size();
  PODSIM_ASSIGN_OR_RETURN(array->memory, ArrayMemory::Allocate(cluster, array->device_index,
                                                               tensor.TypeString(), bytes, where));
  PODSIM_RETURN_IF_ERROR(Transfer(cluster, *array, tensor.byte_size(), /*is_to_device=*/true));
  array->SetReady(cluster.simulation(), tensor);
  return DeviceArray(std::make_shared<ArrayHandle>(
      ArrayHandle{ClusterRef(cluster), DeviceId{id}, std::move(type), array}));
}

}  // namespace podsim
