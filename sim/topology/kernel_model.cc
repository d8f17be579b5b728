#include "podsim/sim/topology/kernel_model.h"

namespace podsim {

void PeakRates::FillFrom(const PeakRates& other) {
  for (size_t k = 0; k < rates.size(); ++k) {
    if (!rates[k]) rates[k] = other.rates[k];
  }
}

void KernelModel::FillFrom(const KernelModel& other) {
  for (size_t k = 0; k < families.size(); ++k) {
    FamilyFigures& own = families[k];
    const FamilyFigures& given = other.families[k];
    if (own == FamilyFigures()) {
      own = given;
      continue;
    }
    const auto fill = [&](auto figure) {
      if (!(own.*figure).has_value()) own.*figure = given.*figure;
    };
    fill(&FamilyFigures::floor);
    fill(&FamilyFigures::peak_share);
    fill(&FamilyFigures::bandwidth_share);
    fill(&FamilyFigures::narrow_peak_share);
    fill(&FamilyFigures::tile);
    fill(&FamilyFigures::extra_depth);
    fill(&FamilyFigures::idle_outputs);
    fill(&FamilyFigures::row_bandwidth);
  }
}

}  // namespace podsim
