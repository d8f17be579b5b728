// Reads measured times of kernels, from JSON Lines as docs/kernels.md describes:
//
//   KernelTimingFile file = LoadKernelTimings("kernels.jsonl", {.topology = "dgx-h100"});
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "podsim/sim/formats/timing_file.h"
#include "podsim/sim/kernels/kernel_fit.h"

namespace podsim {

struct KernelSeries {
  FilePosition place;
  // As the topology or the catalogue has it. Its kind is empty if it has none.
  DeviceSpec device;
  // Such as "matmul bf16".
  std::string label;
  std::vector<KernelTiming> timings;
  // For each timing, such as "m=64 n=64 k=128".
  std::vector<std::string> sizes;
};

struct KernelTimingFile {
  std::vector<KernelSeries> series;
  // What was passed over, each with its place.
  std::vector<std::string> notes;
};

// Whether the file's first line is a kernel's. Throws BadInput if it cannot be read.
bool HasKernelTimings(const std::filesystem::path& path);
// Throws BadInput.
KernelTimingFile LoadKernelTimings(const std::filesystem::path& path,
                                   const TimingOptions& options = {});
// The text of a file for the options' topology, whose devices of that type have these kernel
// models.
std::string TopologyFileWithKernels(const TimingOptions& options, const DeviceSpec& fitted);

}  // namespace podsim
