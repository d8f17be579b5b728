// A pod for a framework's runtime: arrays, programs, memory and a clock.
//
// Each call has three sides. The ledger says at once whether it fits. The timeline takes it in, and
// runs it when the host waits. The computer works its values out at once, so they are there
// whenever the host reads them.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "podsim/fakes/pjrt/computer.h"
#include "podsim/fakes/pjrt/memory_ledger.h"
#include "podsim/fakes/pjrt/pod_usage.h"
#include "podsim/fakes/pjrt/timeline.h"

namespace podsim::pjrt {

struct PodOptions {
  ClusterOptions cluster;
  HloOptions hlo;
  // Only small arrays have values.
  bool is_shape_only = false;
};

// One device's part of an array. Only its pod may change it.
struct PodArray {
  std::shared_ptr<const ArrayFacts> facts;
  // An index into the topology.
  int device = 0;
  MemoryKind memory = MemoryKind::kDevice;
  // Unset once it has been deleted or donated.
  std::optional<Milestone> made;
  Contents contents;
  // A result that takes an argument's memory has its address too.
  uintptr_t address = 0;
};

struct PodProgram {
  const std::string& name() const { return timed->usage()->name; }

  // But for its text.
  CompiledProgram compiled;
  std::shared_ptr<const TimedModule> timed;
  // Indices into the topology, by position.
  std::vector<int> devices;
  // By parameter: whether a result takes its memory.
  std::vector<bool> is_donated;
};

// As [position][parameter or result].
using PodArguments = std::vector<std::vector<PodArray*>>;
using PodResults = std::vector<std::vector<PodArray>>;

// It may be called on any thread. Every array that it gives must be deleted in the end.
class Pod {
 public:
  static absl::StatusOr<std::shared_ptr<Pod>> Create(const Topology& topology,
                                                     const PodOptions& options,
                                                     std::shared_ptr<Computer> computer);

  const Topology& topology() const { return topology_; }
  // JAX's name for it: "tpu", "cuda" or "rocm".
  const std::string& platform() const { return platform_; }

  absl::StatusOr<PodArray> Put(const HostArray& array, int device, MemoryKind memory);
  absl::StatusOr<PodArray> Copy(const PodArray& array, int device, MemoryKind memory);
  absl::Status Wait(const PodArray& array);
  absl::Status Read(const PodArray& array, absl::Span<std::byte> row_major);
  void Delete(PodArray& array);
  bool IsDeleted(const PodArray& array);

  absl::StatusOr<std::shared_ptr<const PodProgram>> Compile(std::string_view code,
                                                            std::string_view options);
  // `kept` are parameters that must not be donated this time.
  absl::StatusOr<PodResults> Execute(const PodProgram& program, const PodArguments& arguments,
                                     absl::Span<const int64_t> kept);

  MemoryStats StatsOf(int device);
  absl::Status Inject(const Fault& fault);
  absl::Status Sleep(Duration time);
  // Both first wait for all work.
  Duration Now();
  PodUsage Usage(bool with_trace);

 private:
  Pod(const Topology& topology, std::string platform, const PodOptions& options,
      std::shared_ptr<Computer> computer);

  // In pod.cc. Those with a lock as a parameter need it held, and the others need it free.
  using Lock = std::unique_lock<std::mutex>;
  // Gives a failure the script's place, and notes that the script has been told of it.
  absl::Status Told(const absl::Status& status);
  std::shared_ptr<const ArrayFacts> FactsOf(const ArrayType& type, int device,
                                            std::string_view how);
  Contents ContentsOf(const HostArray& array);
  void Fetch(const Contents& contents, absl::Span<std::byte> row_major);
  // Makes `array` by a copy, if it fits.
  absl::StatusOr<PodArray> Admit(const Lock& lock, PodArray array,
                                 const std::optional<TimedCopy>& copy);
  void Hold(const Lock& lock, PodArray& array);
  void Release(const Lock& lock, PodArray& array);
  void TraceMemory(const Lock& lock, int device);

  // In pod_launch.cc.
  class Launch;

  const Topology topology_;
  const std::string platform_;
  const PodOptions options_;
  const std::shared_ptr<Computer> computer_;

  std::mutex mutex_;
  Timeline timeline_;
  MemoryLedger ledger_;
  // But for its figures of time and memory.
  PodUsage usage_;
  std::set<const ModuleUsage*> launched_;
  uintptr_t arrays_made_ = 0;
  // An array that is put on many devices is then kept once.
  const std::byte* last_put_from_ = nullptr;
  std::weak_ptr<const HostValues> last_put_;
};

}  // namespace podsim::pjrt
