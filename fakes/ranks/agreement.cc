#include "podsim/fakes/ranks/agreement.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "podsim/sim/base/support/text.h"

namespace podsim::ranks {
namespace {

std::vector<int> Minority(const Meeting& meeting, bool compares_bytes) {
  std::map<std::string, std::vector<int>> sides;
  for (const Meeting::Part& part : meeting.parts)
    sides[Cat(part.leg.signature, " ", compares_bytes ? part.leg.bytes : 0)].push_back(part.rank);
  if (sides.size() == 1) return {};
  size_t largest = 0;
  for (const auto& [call, ranks] : sides) largest = std::max(largest, ranks.size());
  const auto is_largest = [&](const auto& side) { return side.second.size() == largest; };
  if (std::ranges::count_if(sides, is_largest) == 1) std::erase_if(sides, is_largest);
  std::vector<int> odd;
  for (const auto& [call, ranks] : sides) odd.insert(odd.end(), ranks.begin(), ranks.end());
  std::ranges::sort(odd);
  return odd;
}

std::vector<int> PairsThatDiffer(const Meeting& meeting, const std::vector<int>& members) {
  std::vector<size_t> positions;
  std::vector<std::vector<int64_t>> expected;
  for (const Meeting::Part& part : meeting.parts) {
    positions.push_back(std::ranges::find(members, part.rank) - members.begin());
    expected.push_back(SizesByMember(part.leg.recv_sizes, part.leg.bytes, members.size()));
  }
  std::set<int> odd;
  for (size_t sender = 0; sender < positions.size(); ++sender) {
    const Leg& leg = meeting.parts[sender].leg;
    const std::vector<int64_t> sent = SizesByMember(leg.send_sizes, leg.bytes, members.size());
    for (size_t receiver = 0; receiver < positions.size(); ++receiver) {
      if (sent[positions[receiver]] != expected[receiver][positions[sender]])
        odd.insert({meeting.parts[sender].rank, meeting.parts[receiver].rank});
    }
  }
  return {odd.begin(), odd.end()};
}

}  // namespace

std::vector<int> OddOnesOut(const Meeting& meeting, const CallLine& line) {
  const bool is_uneven = IsUneven(meeting);
  const std::vector<int> minority = Minority(meeting, /*compares_bytes=*/!is_uneven);
  return minority.empty() && is_uneven ? PairsThatDiffer(meeting, line.members) : minority;
}

bool IsUneven(const Meeting& meeting) {
  return std::ranges::any_of(
      meeting.parts, [](const Meeting::Part& part) { return !part.leg.send_sizes.empty(); });
}

std::vector<int64_t> SizesByMember(const std::vector<int64_t>& sizes, int64_t bytes,
                                   size_t members) {
  return sizes.empty() ? std::vector(members, bytes / static_cast<int64_t>(members)) : sizes;
}

}  // namespace podsim::ranks
