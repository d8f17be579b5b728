// A device's "peaks" and "kernels" in a topology file.
#pragma once

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/topology/kernel_model.h"

namespace podsim {

template <>
struct Codec<FamilyFigures> {
  PODSIM_CODEC_FUNCTIONS(FamilyFigures);
};
template <>
struct Codec<Shared<PeakRates>> {
  PODSIM_CODEC_FUNCTIONS(Shared<PeakRates>);
};
template <>
struct Codec<Shared<KernelModel>> {
  PODSIM_CODEC_FUNCTIONS(Shared<KernelModel>);
};

void WritePeaks(const PeakRates& peaks, JsonWriter& out);
void WriteKernelModel(const KernelModel& model, JsonWriter& out);

}  // namespace podsim
