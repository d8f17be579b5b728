#include "podsim/sim/topology/hardware/kernel_catalog.h"

#include <algorithm>

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/topology/json/kernel_model_json.h"

namespace podsim {
// The figures of one family, and the devices that have them.
struct FittedFamily {
  KernelFamily family = KernelFamily::kProduct;
  bool is_for_f16 = false;
  std::vector<std::string> fitted_to;
  std::vector<std::string> assumed_for;
  FamilyFigures figures;
};

template <>
struct Table<FittedFamily> {
  static constexpr std::string_view kName = "fitted_family";
  static Fields<FittedFamily> Make() {
    using F = FittedFamily;
    return {Required<&F::family, EnumCodec<KernelFamily, kKernelFamilyNames>>("family", ""),
            Optional<&F::is_for_f16>("f16", ""), Optional<&F::fitted_to>("fitted_to", ""),
            Optional<&F::assumed_for>("assumed_for", ""), Required<&F::figures>("figures", "")};
  }
};

void AddKernelModels(std::string_view name, DeviceFigures& figures) {
  static const auto kFamilies = Read<std::vector<FittedFamily>>(
      JsonDocument::Parse(std::string(EmbeddedFile("topologies/kernels.json")))->root());
  for (const FittedFamily& entry : kFamilies) {
    const bool is_fitted = std::ranges::count(entry.fitted_to, name) > 0;
    if (!is_fitted && std::ranges::count(entry.assumed_for, name) == 0) continue;
    KernelModel model;
    model[entry.family] = entry.figures;
    if (is_fitted) model[entry.family].calibrated = true;
    (entry.is_for_f16 ? figures.f16_kernels : figures.kernels).FillFrom(model);
  }
}

}  // namespace podsim
