// What stands behind a DeviceArray. The user's copies share an ArrayHandle, which donation empties.
// Launches hold the ArrayData, which never changes once it is ready. A donated argument and the
// result that takes its place hold the same ArrayMemory.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/runtime/cluster.h"
#include "podsim/sim/runtime/device_array.h"
#include "podsim/sim/runtime/simulation/device_numbers.h"
#include "podsim/sim/runtime/simulation/scheduler.h"

namespace podsim {

// Refers to a cluster, and may outlive it.
class ClusterRef {
 public:
  explicit ClusterRef(Cluster& cluster) : cluster_(&cluster), lifetime_(cluster.lifetime()) {}

  bool is_alive() const { return !lifetime_.expired(); }
  absl::StatusOr<Cluster*> Get() const;
  bool IsSame(const ClusterRef& other) const {
    return is_alive() && other.is_alive() && cluster_ == other.cluster_;
  }

 private:
  Cluster* cluster_;
  std::weak_ptr<void> lifetime_;
};

// Frees its buffer when it is destroyed.
class ArrayMemory {
 public:
  static absl::StatusOr<std::shared_ptr<ArrayMemory>> Allocate(Cluster& cluster, int device_index,
                                                               std::string name, int64_t bytes,
                                                               const Location& where);
  ArrayMemory(Cluster& cluster, int device_index, Buffer buffer);
  ~ArrayMemory();
  ArrayMemory(const ArrayMemory&) = delete;
  ArrayMemory& operator=(const ArrayMemory&) = delete;

  const Buffer& buffer() const { return buffer_; }

 private:
  ClusterRef cluster_;
  int device_index_;
  Buffer buffer_;
};

struct ArrayData {
  // Call one of these two, once.
  void SetReady(Simulation& simulation, Tensor made);
  void SetFailed(Simulation& simulation, const absl::Status& why);
  // Of one that is settled: its launch's error, or that its device has died since.
  absl::Status Check(Simulation& simulation) const;

  void Announce(Simulation& simulation);

  int device_index = 0;
  // Known before it is ready: whether anything that it comes from has values.
  bool may_have_values = false;

  bool is_settled = false;
  absl::Status error;
  Tensor value;
  std::shared_ptr<ArrayMemory> memory;
  // Of its device, when it became ready.
  int deaths = 0;
  // The ops that whoever has waited for it knows to have ended.
  VectorClock clock;
  Signal waiting;
  // Copies and launches that wait for it. Each is called once, when it is settled.
  std::vector<std::function<void()>> dependants;
};

struct ArrayHandle {
  // Refuses one that was deleted or donated.
  absl::StatusOr<std::shared_ptr<ArrayData>> Data() const;

  ClusterRef cluster;
  DeviceId device_id{};
  Tensor type;
  // Null once it is deleted or donated.
  std::shared_ptr<ArrayData> data;
  bool was_donated = false;
};

}  // namespace podsim
