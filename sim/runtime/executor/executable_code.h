#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "podsim/sim/runtime/executor/array_data.h"
#include "podsim/sim/runtime/executor/loaded_code.h"
#include "podsim/sim/runtime/simulation/device_numbers.h"

namespace podsim {

// What a front end gives to make an Executable.
struct ExecutableCode {
  // The instructions, and the slots through which arrays go in and out.
  struct Variant {
    std::shared_ptr<const LoadedCode> loaded;
    std::vector<int> parameter_slots;
    std::vector<int> result_slots;
    // Takes the device's position, as an s32.
    int position_slot = instr::kNoSlot;
  };

  // What a launch allocates on one device, in bytes.
  struct MemoryNeeds {
    // A donated result has its argument's memory instead.
    std::vector<int64_t> results;
    int64_t temporaries = 0;
    // The temporaries, and the results that are not donated.
    int64_t total = 0;
    // What all arrays of the device may take together, where that is less than it has.
    std::optional<int64_t> pool;
  };

  struct Participant {
    ModulePosition position{};
    int device_index = 0;
    MemoryNeeds memory;
  };

  ClusterRef cluster;
  std::string name;
  // Ids, by position.
  std::vector<int> devices;
  std::map<DeviceId, Participant> participants;
  std::vector<Tensor> parameters;
  std::vector<Tensor> results;
  // By result: the parameter whose memory it takes.
  std::vector<std::optional<int>> donors;

  // A launch whose arguments all lack values computes only what steers it.
  Variant with_values;
  Variant shape_only;
  // What the instructions refer to.
  std::shared_ptr<const void> source;
};

}  // namespace podsim
