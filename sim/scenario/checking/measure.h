// What the numbers in an answer measure, which the keys above them tell.
#pragma once

#include <cstdint>
#include <string_view>

namespace podsim {

enum class Measure : uint8_t {
  // No key so far has told.
  kOpen,
  // Values, ids and counts, under keys that may be the user's own names.
  kPlain,
  kTime,
  kBytes,
  kBandwidth,
  kPercent,
};

// For the member `key` of a value whose measure is `parent`. A whole answer's is kOpen.
Measure MeasureUnder(Measure parent, std::string_view key);

}  // namespace podsim
