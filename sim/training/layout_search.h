// Finds the fastest layouts of a training job that fit:
//
//   LayoutSearch search = *SearchLayouts(topology, FakeDevices(), job);
//   const TrainingLayout& best = search.fastest[0].layout;
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "podsim/sim/training/training.h"

namespace podsim {

struct SearchOptions {
  // How many layouts to give, and the most to simulate.
  int top = 10;
  int most_runs = 100;
};

struct LayoutSearch {
  // In order of time. Each has other degrees of parallelism.
  std::vector<TrainingResult> fastest;
  // How many layouts divide the job evenly, how many of those fit, and how many were simulated.
  int64_t possible = 0;
  int64_t fitting = 0;
  int runs = 0;
  // Whether the layouts that were not simulated are sure to be slower.
  bool is_complete = false;
  // Of the layout that comes nearest, if none fits.
  std::optional<TrainingMemory> least_memory;
};

// Tries the choices that the job leaves unset. Refuses a job that has no layout at all.
absl::StatusOr<LayoutSearch> SearchLayouts(const Topology& topology, const DeviceFactory& devices,
                                           const TrainingJob& job,
                                           const SearchOptions& options = {});

}  // namespace podsim
