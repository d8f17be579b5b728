#pragma once

#include <string_view>

#include "podsim/sim/base/json/json.h"

namespace podsim {

// Searches `text` for an ECMAScript regular expression. Throws BadInput for a malformed one,
// and for a search that passes the limit on work.
bool PatternOccursIn(Json pattern, std::string_view text);

}  // namespace podsim
