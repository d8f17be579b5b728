// Reads measured collectives, to compare with the simulation or to fit it:
//
//   TimingFile file = LoadTimings("all_reduce_perf.log");

#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/runtime/calibration.h"
#include "podsim/sim/runtime/collective_spec.h"
#include "podsim/sim/topology/collective_model.h"
#include "podsim/sim/topology/machine_options.h"

namespace podsim {

struct TimingOptions {
  // A preset, a path or JSON. It replaces the machine that the file names or suggests.
  std::optional<std::string> topology;
  MachineOptions machine;
  // For an nccl-tests log, in place of what the log suggests.
  std::optional<CollectiveOp> op;
};

struct MeasuredSeries : TimingSeries {
  FilePosition place;
  // The same for series of one machine, whatever their number of hosts.
  std::string machine;
  // Gives the text of a topology file for this machine, with another model. It is for podsim
  // itself, and not part of the stable interface.
  std::function<std::string(const CollectiveModel&)> file_with;
  // What timed it, if the file says.
  std::string launcher;
};

struct TimingFile {
  std::vector<MeasuredSeries> series;
  // What was assumed or passed over, each with its place.
  std::vector<std::string> notes;
};

// An nccl-tests log or JSON file, or JSON Lines as docs/calibration.md describes. Throws BadInput.
TimingFile LoadTimings(const std::filesystem::path& path, const TimingOptions& options = {});

}  // namespace podsim
