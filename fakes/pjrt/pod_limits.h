// Sizes that decide what a pod keeps.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "podsim/sim/base/support/text.h"

namespace podsim::pjrt {

// A shape-only pod keeps the values of arrays up to this size on a device, such as counters and
// keys.
inline constexpr int64_t kSmallBytes = int64_t{16} << 10;
// It also runs a program of one device whose arrays are all small, if it needs no more than this.
inline constexpr int64_t kSmallProgramBytes = int64_t{4} << 20;
// Looking up the script's place takes longer than a small call does, so only larger arrays get one.
inline constexpr int64_t kPlacedBytes = int64_t{64} << 10;

inline std::string AtPlace(std::string_view what, std::string_view place) {
  return place.empty() ? std::string(what) : Cat(what, " at ", place);
}

}  // namespace podsim::pjrt
