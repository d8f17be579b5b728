// A topology as the user gave it, which can be loaded again with other options.

#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "podsim/sim/base/json/json.h"
#include "podsim/sim/topology/collective_model.h"
#include "podsim/sim/topology/machine_options.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

class MachineSource {
 public:
  // From a command line: a preset's name, a path or JSON.
  static MachineSource OfArgument(std::string_view text);
  // `json` is a preset's name, a path from `folder`, or an object.
  static MachineSource OfJson(Json json, const std::filesystem::path& folder);

  // Those that are set replace its own.
  MachineSource With(const MachineOptions& options) const;
  Topology Load() const;

  // The same for machines that differ only in their number of hosts.
  std::string Identity() const;
  // A topology file that stands alone, and has this model.
  std::string FileWith(const CollectiveModel& model) const;
  // The same, where the devices of this one's type have its kernel models.
  std::string FileWithKernels(const DeviceSpec& fitted) const;

 private:
  // A JSON object of the members but `left_out`.
  std::string Text(std::string_view left_out = "") const;
  void Set(std::string_view key, std::string json);
  bool IsPreset() const;

  // Each value is JSON.
  std::vector<std::pair<std::string, std::string>> members_;
  std::filesystem::path folder_;
  // What the user wrote, for messages.
  std::string file_;
};

}  // namespace podsim
