#include "podsim/sim/topology/hardware/kind_figures.h"

#include "podsim/sim/topology/hardware/gpu_catalog.h"
#include "podsim/sim/topology/hardware/tpu_generations.h"

namespace podsim {
namespace {

// Null for a kind that podsim does not know.
const DeviceFigures* FiguresOfKind(std::string_view kind) {
  if (kind.empty()) return nullptr;
  if (const TpuGeneration* generation = GenerationOfKind(kind)) return &generation->device;
  const GpuModel* gpu = GpuCatalog::Get().OfKind(kind);
  return gpu == nullptr ? nullptr : &gpu->device;
}

PeakRates Scaled(PeakRates peaks, double factor) {
  for (std::optional<double>& rate : peaks.rates) {
    if (rate) *rate *= factor;
  }
  return peaks;
}

KernelModel Uncalibrated(KernelModel model) {
  for (FamilyFigures& family : model.families) family.calibrated.reset();
  return model;
}

// What is left of a kind's figures for a device that differs from it.
DeviceFigures AdaptedTo(const DeviceFigures& own, DeviceFigures of_kind) {
  const bool is_resized = own.memory && own.memory != of_kind.memory;
  const bool has_other_flops = own.flops && own.flops != of_kind.flops;
  const bool has_other_bandwidth =
      own.memory_bandwidth && own.memory_bandwidth != of_kind.memory_bandwidth;
  if (is_resized && of_kind.reserved) of_kind.reserved = 0;
  if (has_other_flops && of_kind.peaks)
    of_kind.peaks = Scaled(*of_kind.peaks, *own.flops / of_kind.flops.value());
  if (has_other_flops || has_other_bandwidth) {
    if (of_kind.kernels) of_kind.kernels = Uncalibrated(*of_kind.kernels);
    if (of_kind.f16_kernels) of_kind.f16_kernels = Uncalibrated(*of_kind.f16_kernels);
  }
  return of_kind;
}

}  // namespace

void InheritFigures(DeviceSpec& device, const TopologySpec& spec) {
  if (const auto type = spec.device_types.find(device.type()); type != spec.device_types.end())
    device.figures.FillFrom(type->second.figures);
  const DeviceFigures* of_kind = FiguresOfKind(device.kind);
  if (of_kind == nullptr) return;
  const bool is_as_its_kind =
      !device.figures.memory && !device.figures.flops && !device.figures.memory_bandwidth;
  if (!is_as_its_kind) device.figures.FillFrom(AdaptedTo(device.figures, *of_kind));
  device.figures.FillFrom(*of_kind);
}

}  // namespace podsim
