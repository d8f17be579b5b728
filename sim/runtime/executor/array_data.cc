#include "podsim/sim/runtime/executor/array_data.h"

#include <utility>

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/runtime/simulation/simulation.h"

namespace podsim {

absl::StatusOr<Cluster*> ClusterRef::Get() const {
  if (is_alive()) return cluster_;
  return Refuse(Reason::kMisuse, "its cluster has been destroyed");
}

absl::StatusOr<std::shared_ptr<ArrayMemory>> ArrayMemory::Allocate(Cluster& cluster,
                                                                   int device_index,
                                                                   std::string name, int64_t bytes,
                                                                   const Location& where) {
  Device& device = cluster.device(device_index);
  PODSIM_ASSIGN_OR_RETURN(
      Buffer buffer,
      device.Allocate(
          {.name = std::move(name), .bytes = bytes, .where = where, .is_opaque = true}));
  return std::make_shared<ArrayMemory>(cluster, device_index, std::move(buffer));
}

ArrayMemory::ArrayMemory(Cluster& cluster, int device_index, Buffer buffer)
    : cluster_(cluster), device_index_(device_index), buffer_(std::move(buffer)) {
  cluster.simulation().array_bytes[device_index_] += buffer_.bytes;
}

ArrayMemory::~ArrayMemory() {
  if (!cluster_.is_alive()) return;
  Cluster& cluster = **cluster_.Get();
  cluster.simulation().array_bytes[device_index_] -= buffer_.bytes;
  cluster.device(device_index_).Free({buffer_, Location()}).IgnoreError();
}

void ArrayData::SetReady(Simulation& simulation, Tensor made) {
  PODSIM_CHECK(!is_settled && memory != nullptr);
  is_settled = true;
  value = std::move(made);
  deaths = simulation.DeathsOf(device_index);
  Announce(simulation);
}

void ArrayData::SetFailed(Simulation& simulation, const absl::Status& why) {
  PODSIM_CHECK(!is_settled && !why.ok());
  is_settled = true;
  error = why;
  memory.reset();
  Announce(simulation);
}

void ArrayData::Announce(Simulation& simulation) {
  simulation.scheduler.Notify(waiting);
  for (const std::function<void()>& dependant : std::exchange(dependants, {})) dependant();
}

absl::Status ArrayData::Check(Simulation& simulation) const {
  PODSIM_CHECK(is_settled);
  PODSIM_RETURN_IF_ERROR(error);
  if (simulation.DeathsOf(device_index) == deaths) return absl::OkStatus();
  const Engine& engine = simulation.engine;
  return Refusal(Reason::kDeviceLost,
                 Cat("the array was lost when ", engine.NameDevices({device_index}), " died"),
                 engine.IdsOf({device_index}));
}

absl::StatusOr<std::shared_ptr<ArrayData>> ArrayHandle::Data() const {
  if (data != nullptr) return data;
  return Refuse(
      Reason::kUseAfterFree, "the array ", type.TypeString(), " of device ", ToInt(device_id),
      was_donated ? " was donated to a launch; use that launch's output" : " was deleted");
}

}  // namespace podsim
