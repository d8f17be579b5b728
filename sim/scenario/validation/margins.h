// How far a correct backend's floats may be from podsim's, by rounding alone.
#pragma once

#include "podsim/sim/scenario/running/runner.h"

namespace podsim {

class Margins {
 public:
  Margins(const PlainRun& plain, const AskedStep& step) : plain_(plain), step_(step) {}

  // For each of the values of a tensor or a tile in podsim's answer, which is the `position`th of
  // its list. All are 0 for integers and 8-bit floats.
  std::vector<double> Of(Json tensor, size_t position);

 private:
  // The step's outputs as sums in f64, of the inputs' sizes or else of ones.
  std::unique_ptr<JsonDocument> SumsOf(bool sizes) const;

  const PlainRun& plain_;
  const AskedStep& step_;
  std::unique_ptr<JsonDocument> sizes_;
  std::unique_ptr<JsonDocument> counts_;
};

}  // namespace podsim
