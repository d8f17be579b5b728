// Changed copies of parsed JSON, as text.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "podsim/sim/base/json/json.h"

namespace podsim {

// What becomes of a value. Nothing keeps it, and asks again for its children; "" drops it; any
// other text is the JSON that takes its place.
using JsonEdit = std::function<std::optional<std::string>(Json)>;
std::string RewriteJson(Json value, const JsonEdit& edit);

// Each is replaced, or else added at the end. One whose text is "" is dropped.
std::string WithMembers(Json object,
                        const std::vector<std::pair<std::string_view, std::string>>& members);

// Compact.
std::string JsonText(Json value);

// Calls `visit` for the value and all within it, parents first.
void VisitJson(Json value, const std::function<void(Json)>& visit);

}  // namespace podsim
