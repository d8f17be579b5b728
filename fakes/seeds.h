// Seeds for tests. PODSIM_SEED in the environment replays one, and PODSIM_SEEDS changes how many a
// sweep tries. Each function throws BadInput if its variable is no number.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace podsim {

std::optional<uint64_t> ReplayedSeed();

// PODSIM_SEED, or else 0.
inline uint64_t TestSeed() { return ReplayedSeed().value_or(0); }

// 0 to count - 1, unless the environment says otherwise.
std::vector<uint64_t> SeedsToTry(int count);

// "replay with PODSIM_SEED=7"
std::string ReplayHint(uint64_t seed);

}  // namespace podsim
