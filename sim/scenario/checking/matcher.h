// The matchers of an "expect", such as "$lt": 5, as both validation and matching read them.
#pragma once

#include <cstdint>
#include <optional>

#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/quantity.h"

namespace podsim {

enum class MatcherKind : uint8_t { kLt, kLe, kGt, kGe, kContains, kMatches, kUnordered, kAll };

// By the member's key. Throws BadInput for an unknown one.
MatcherKind MatcherOf(Json member);

// A number, or a quantity such as "5ms". Throws BadInput if it is neither, or is of another kind.
double BoundOf(Json bound, std::optional<QuantityKind> kind = std::nullopt);

}  // namespace podsim
