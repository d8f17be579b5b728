#include "podsim/sim/scenario/steps/readings.h"

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {

std::vector<Reading> ReadingsOf(Json answer) {
  std::vector<Reading> all;
  const std::optional<Json> readings = answer.Find("readings");
  const std::optional<Json> cause = answer.Find("depends_on");
  if (!readings || !cause) return all;
  for (const Json reading : *readings) {
    std::vector<std::pair<std::string_view, std::string>> figures;
    for (const Json figure : reading) figures.emplace_back(figure.key(), JsonText(figure));
    all.push_back({Cat(reading.key(), " ", cause->AsString()),
                   JsonDocument::Parse(WithMembers(answer, figures))});
  }
  return all;
}

}  // namespace podsim
