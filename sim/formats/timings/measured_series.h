// Turns timings into series on a machine. Each function throws BadInput.

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "podsim/sim/formats/machines/machine_source.h"
#include "podsim/sim/formats/timing_file.h"
#include "podsim/sim/formats/timings/nccl_table.h"

namespace podsim {

// JSON Lines, as docs/calibration.md describes.
void AddJsonLines(const std::string& text, const std::filesystem::path& path,
                  const TimingOptions& options, TimingFile& file);
// One run of nccl-tests. Without a topology in `options`, its GPUs suggest the machine.
void AddNcclTable(const NcclTable& table, const TimingOptions& options, TimingFile& file);

// Refuses a machine whose model is not known.
void AddSeries(const MachineSource& source, TimingSeries series, const FilePosition& place,
               TimingFile& file);
// The first `count` ids, or all.
std::vector<int> FirstDevices(const Topology& topology, std::optional<int64_t> count,
                              const FilePosition& place);

}  // namespace podsim
