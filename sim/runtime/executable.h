// Code that is compiled once for a cluster, and launched any number of times:
//
//   Executable step = *CompileHlo(cluster, *HloModule::Load("step.hlo"));
//   DeviceArrays state = {{0, {*PutArray(cluster, 0, weights)}}};
//   for (int i = 0; i < 100; ++i) state = step.Launch(state)->outputs();
//   Tensor trained = *state[0][0].Read();
//
// A device runs its launches in the order in which they were made. Each host may launch on its own
// devices alone, and the collectives of those launches meet.
#pragma once

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "podsim/sim/runtime/cluster.h"
#include "podsim/sim/runtime/device_array.h"
#include "podsim/sim/runtime/program.h"

namespace podsim {

// By device id: that device's arguments or results, with tuples flattened.
using DeviceArrays = std::map<int, std::vector<DeviceArray>>;

struct ExecutableCode;
struct LaunchState;

// A launch goes on whether or not its handle is kept. If it fails, its outputs hold the error, and
// so do those of every launch that takes them. Other launches go on.
class LaunchHandle {
 public:
  // They can be passed to the next launch at once.
  const DeviceArrays& outputs() const { return outputs_; }

  // Blocks until it has ended on its devices. The result has those, in order of id, and its time
  // counts from the call to Launch.
  absl::StatusOr<RunResult> Wait() const;
  // Fails it, with every collective that it has entered. Kernels and copies that are running go on
  // to their end. It does nothing to a launch that has ended.
  void Cancel() const;

 private:
  friend class Executable;
  LaunchHandle(std::shared_ptr<LaunchState> state, DeviceArrays outputs)
      : state_(std::move(state)), outputs_(std::move(outputs)) {}

  std::shared_ptr<LaunchState> state_;
  DeviceArrays outputs_;
};

// Immutable, and cheap to copy.
class Executable {
 public:
  // An op list, which takes and gives no arrays. CompileHlo makes an executable of a module.
  static absl::StatusOr<Executable> Load(Cluster& cluster, const Program& program);

  // The id at each position.
  const std::vector<int>& devices() const;
  // Shape-only, and of one device.
  const std::vector<Tensor>& parameters() const;
  const std::vector<Tensor>& results() const;
  // Whether a launch takes that argument's memory for a result, and so deletes the argument.
  bool IsDonated(int parameter) const;

  // Runs on the devices that `arguments` lists, and returns at once. An error here means that
  // nothing was launched or donated. A device takes the memory for results and temporaries when its
  // turn comes.
  absl::StatusOr<LaunchHandle> Launch(const DeviceArrays& arguments) const;

  // For podsim itself. It is not part of the stable interface.
  explicit Executable(std::shared_ptr<const ExecutableCode> code) : code_(std::move(code)) {}

 private:
  std::shared_ptr<const ExecutableCode> code_;
};

}  // namespace podsim
