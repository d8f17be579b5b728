// Makes one dimension of all of a step's tensors shorter, or takes it away.
#include <set>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/scenario/fuzzing/shrinker.h"

namespace podsim {
namespace {

bool IsLiteral(Json value) {
  return value.Find("dtype") && value.Find("shape") && !value.Find("do") && !value.Find("op");
}

// A `size` of 0 takes the dimension away, and keeps its first layer.
std::string CutTensor(Json tensor, size_t dimension, int64_t size) {
  auto shape = Read<Shape>(tensor["shape"]);
  if (dimension >= shape.size() || shape[dimension] <= size || !ValidateShape(shape).ok())
    return JsonText(tensor);
  int64_t stride = 1;
  for (size_t i = dimension + 1; i < shape.size(); ++i) stride *= shape[i];
  std::vector<std::string> values;
  if (const std::optional<Json> all = tensor.Given("values"); all && stride > 0) {
    int64_t position = 0;
    for (const Json value : *all) {
      const int64_t layer = position / stride % shape[dimension];
      if (layer < std::max<int64_t>(size, 1)) values.push_back(JsonText(value));
      ++position;
    }
  }
  shape[dimension] = size;
  if (size == 0) shape.erase(shape.begin() + static_cast<ptrdiff_t>(dimension));
  return WithMembers(tensor, {{"shape", Bracketed(shape)},
                              {"values", tensor.Given("values") ? Bracketed(values) : ""}});
}

}  // namespace

Cuts DimensionCuts(Json scenario) {
  std::set<std::pair<size_t, int64_t>> sizes;
  VisitJson(scenario, [&](Json value) {
    if (!IsLiteral(value)) return;
    size_t dimension = 0;
    for (const Json size : value["shape"]) {
      const int64_t whole = size.type() == JsonType::kInt ? size.AsInt() : 0;
      if (whole > 0) sizes.emplace(dimension, 0);
      for (const int64_t smaller : SmallerCounts(whole)) sizes.emplace(dimension, smaller);
      ++dimension;
    }
  });
  Cuts cuts;
  for (const auto& [dimension, size] : sizes) {
    cuts.emplace_back([scenario, dimension, size] {
      return RewriteJson(scenario, [&](Json value) -> std::optional<std::string> {
        if (value.key() == "expect") return JsonText(value);
        return IsLiteral(value) ? std::optional(CutTensor(value, dimension, size)) : std::nullopt;
      });
    });
  }
  return cuts;
}

}  // namespace podsim
