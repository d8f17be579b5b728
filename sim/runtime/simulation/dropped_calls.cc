#include "podsim/sim/runtime/simulation/dropped_calls.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "podsim/sim/base/support/check.h"

namespace podsim {
namespace {

// A launch that was cancelled in the queue may have its turn after the one that meets now.
bool IsPast(const DroppedCalls::Drop& drop, const DroppedCalls::Members& members) {
  return members.contains(drop.device) && drop.launch < members.at(drop.device);
}

std::optional<DroppedCalls::Skew> SkewSince(int64_t first_launch,
                                            const std::vector<DroppedCalls::Drop>& drops,
                                            const DroppedCalls::Members& members) {
  std::map<int, std::vector<const DroppedCalls::Drop*>> by_device;
  for (const DroppedCalls::Drop& drop : drops) {
    const bool counts = IsPast(drop, members) && drop.launch >= first_launch;
    if (counts) by_device[drop.device].push_back(&drop);
  }
  size_t fewest = std::numeric_limits<size_t>::max();
  for (const auto& [device, launch] : members) fewest = std::min(fewest, by_device[device].size());

  DroppedCalls::Skew skew;
  for (const auto& [device, own_drops] : by_device) {
    std::vector<int>& side = own_drops.size() > fewest ? skew.ahead : skew.behind;
    side.push_back(device);
  }
  if (skew.ahead.empty()) return std::nullopt;
  skew.first = *by_device.at(skew.ahead.front()).front();
  return skew;
}

}  // namespace

void DroppedCalls::Add(const Communicator& communicator, Drop drop) {
  PODSIM_CHECK(!drop.why.ok());
  drops_[communicator].push_back(std::move(drop));
}

std::optional<DroppedCalls::Skew> DroppedCalls::FindSkew(const Communicator& communicator,
                                                         const Members& members,
                                                         int64_t first_launch) {
  std::vector<Drop>& drops = drops_.at(communicator);
  // Hosts see the same failure at different times, so equal totals are in step too.
  const bool totals_differ = SkewSince(/*first_launch=*/0, drops, members).has_value();
  std::optional<Skew> skew = SkewSince(first_launch, drops, members);
  if (totals_differ && skew) return skew;
  std::erase_if(drops, [&](const Drop& drop) { return IsPast(drop, members); });
  if (drops.empty()) drops_.erase(communicator);
  return std::nullopt;
}

}  // namespace podsim
