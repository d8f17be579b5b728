#include "podsim/sim/scenario/validation/departures.h"

#include <algorithm>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/model/arrays/float_environment.h"

namespace podsim {
namespace {

std::vector<Json> ValueListsOf(Json answer) {
  std::vector<Json> lists;
  VisitJson(answer, [&](Json value) {
    if (value.key() == "values" && value.is_array()) lists.push_back(value);
  });
  return lists;
}

}  // namespace

std::optional<Json> Departures::Under(Departure departure, Json values, size_t element) {
  Rerun& rerun = reruns_.at(static_cast<size_t>(departure));
  if (rerun.answer == nullptr) {
    const ScopedFloatEnvironment environment(
        {.flushes_subnormals = departure == Departure::kFlushedSubnormals ||
                               departure == Departure::kFlushedAndSkipped,
         .skips_nans = SkipsNans(departure),
         .scrambles_casts = departure == Departure::kUndefinedCasts});
    rerun.answer = JsonDocument::Parse(plain_.Ask(*step_.kind, *step_.resolved).text);
  }
  if (rerun.values != values) {
    const std::vector<Json> usual = ValueListsOf(answer_);
    const std::vector<Json> changed = ValueListsOf(rerun.answer->root());
    // The step may now be refused, or have other shapes.
    if (usual.size() != changed.size()) return std::nullopt;
    rerun.values = values;
    rerun.usual = Read<std::vector<Json>>(values);
    rerun.changed =
        Read<std::vector<Json>>(changed[std::ranges::find(usual, values) - usual.begin()]);
  }
  if (rerun.usual.size() != rerun.changed.size()) return std::nullopt;
  const Json changed = rerun.changed[element];
  return JsonText(changed) == JsonText(rerun.usual[element]) ? std::nullopt
                                                             : std::optional(changed);
}

}  // namespace podsim
