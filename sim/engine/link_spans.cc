#include "podsim/sim/engine/link_spans.h"

#include <algorithm>
#include <tuple>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/engine/core/link_state.h"

namespace podsim {

std::vector<LinkSpan> LinkSpans(const std::vector<TraceDetails::Transfer>& transfers,
                                const Topology& topology) {
  std::vector<std::tuple<int, Duration, Duration, int64_t>> uses;
  for (const TraceDetails::Transfer& transfer : transfers) {
    for (const int channel : transfer.channels)
      uses.emplace_back(channel, transfer.start, transfer.end, transfer.bytes);
  }
  std::sort(uses.begin(), uses.end());
  std::vector<LinkSpan> spans;
  for (const auto& [channel, start, end, bytes] : uses) {
    const bool overlaps =
        !spans.empty() && spans.back().channel == channel && start < spans.back().end;
    if (overlaps) {
      spans.back().end = std::max(spans.back().end, end);
      spans.back().bytes = SaturatingAdd(spans.back().bytes, bytes);
    } else {
      spans.push_back(
          {channel, SourceOf(topology, channel), TargetOf(topology, channel), start, end, bytes});
    }
  }
  return spans;
}

}  // namespace podsim
