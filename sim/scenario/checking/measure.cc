#include "podsim/sim/scenario/checking/measure.h"

#include <algorithm>
#include <array>

namespace podsim {

Measure MeasureUnder(Measure parent, std::string_view key) {
  constexpr auto kMapsOfNames = std::to_array<std::string_view>(
      {"outputs", "devices", "parts", "formats", "replicas", "graph", "explanations"});
  if (parent != Measure::kOpen) return parent;
  if (std::ranges::count(kMapsOfNames, key) > 0) return Measure::kPlain;
  if (key.ends_with("_ns")) return Measure::kTime;
  if (key.ends_with("bandwidth")) return Measure::kBandwidth;
  if (key.ends_with("_percent")) return Measure::kPercent;
  const bool is_size = key.find("bytes") != std::string_view::npos || key.ends_with("_memory") ||
                       key == "memory_range" || key == "capacity";
  return is_size ? Measure::kBytes : Measure::kOpen;
}

}  // namespace podsim
