#include "podsim/sim/scenario/checking/matcher.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

// One for each MatcherKind, in its order.
constexpr std::array<std::string_view, 8> kMatcherNames = {
    "$lt", "$le", "$gt", "$ge", "$contains", "$matches", "$unordered", "$all"};

}  // namespace

MatcherKind MatcherOf(Json member) {
  const auto* found = std::find(kMatcherNames.begin(), kMatcherNames.end(), member.key());
  if (found == kMatcherNames.end()) {
    member.Fail(Unknown("matcher", member.key(), {kMatcherNames.begin(), kMatcherNames.end()}));
  }
  return static_cast<MatcherKind>(found - kMatcherNames.begin());
}

double BoundOf(Json bound, std::optional<QuantityKind> kind) {
  if (!bound.is_string()) return bound.AsDouble();
  const absl::StatusOr<double> quantity = ParseQuantity(bound.AsString(), kind);
  if (!quantity.ok()) bound.Fail(ToStd(quantity.status().message()));
  return *quantity;
}

}  // namespace podsim
