// A kernel takes a floor, and then the time of its arithmetic and that of its memory traffic, which
// mostly overlap. Each runs at a share of its peak, and the arithmetic includes what the hardware
// spends on padding and between sums.
#include "podsim/sim/kernels/cost.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/arithmetic.h"

namespace podsim {
namespace {

constexpr double kPicosecondsInASecond = 1e12;

int32_t Extent(int64_t size) {
  return static_cast<int32_t>(std::clamp<int64_t>(size, 0, std::numeric_limits<int32_t>::max()));
}

// Null where the device has no model of the kernel's family.
const FamilyFigures* FamilyOf(const KernelShape& shape, const DeviceFigures& device) {
  const auto find = [&](const Shared<KernelModel>& model) {
    const bool has_family = model && (*model)[shape.family] != FamilyFigures();
    return has_family ? &(*model)[shape.family] : nullptr;
  };
  const FamilyFigures* emulated =
      shape.precision == Precision::kF16 ? find(device.f16_kernels) : nullptr;
  return emulated != nullptr ? emulated : find(device.kernels);
}

bool UsesMatrixUnits(const KernelShape& shape) {
  return shape.family == KernelFamily::kProduct || shape.family == KernelFamily::kAttention;
}

// Kernels that use no matrix unit compute in f32 or f64.
std::optional<double> PeakFor(const KernelShape& shape, const DeviceFigures& device) {
  const bool keeps_precision = UsesMatrixUnits(shape) || shape.precision == Precision::kF64;
  return device.PeakOf(keeps_precision ? shape.precision : Precision::kF32);
}

// How many times its own size an extent is, once it is rounded up to whole tiles.
double PaddingFactor(int32_t extent, int tile) {
  return extent == 0 ? 1 : static_cast<double>(RoundUp(extent, tile)) / extent;
}

// The operations that the device has time for, while it does the kernel's `flops`.
double SpentFlops(double flops, const KernelShape& shape, const FamilyFigures& family) {
  if (flops == 0 || shape.k == 0) return flops;
  const double depth = shape.k + family.extra_depth.value_or(0);
  const double idle = family.idle_outputs.value_or(0);
  double outputs = flops / (2.0 * shape.k);
  if (shape.family == KernelFamily::kProduct) {
    const int tile = family.tile.value_or(1);
    outputs = (outputs * PaddingFactor(shape.m, tile) * PaddingFactor(shape.n, tile)) + idle;
  } else if (shape.n > 0) {
    const double scores_of_a_query = shape.is_causal ? shape.n / 2.0 : shape.n;
    outputs *= 1 + (idle / scores_of_a_query);
  }
  return 2 * outputs * depth;
}

// The longer of two times that overlap, and up to 19% more where they are alike, since then neither
// hides the other fully. It is their 4-norm: square roots give the same bits on every machine.
double Overlapped(double a, double b) {
  const double longer = std::max(a, b);
  if (longer == 0 || std::isinf(longer)) return longer;
  const double ratio = std::min(a, b) / longer;
  return longer * std::sqrt(std::sqrt(1 + (ratio * ratio * ratio * ratio)));
}

double PeakShareFor(const KernelShape& shape, const FamilyFigures& family) {
  if (shape.has_narrow_operands() && family.narrow_peak_share) return *family.narrow_peak_share;
  return family.peak_share.value_or(1);
}

double SecondsFor(double amount, std::optional<double> rate) { return rate ? amount / *rate : 0; }

double ModelledSeconds(const KernelCost& kernel, const KernelShape& shape,
                       const FamilyFigures& family, const DeviceFigures& device) {
  const auto bytes = static_cast<double>(kernel.bytes);
  const double spent = SpentFlops(kernel.flops, shape, family);
  const double arithmetic = SecondsFor(spent, PeakFor(shape, device)) / PeakShareFor(shape, family);
  double traffic = SecondsFor(bytes, device.memory_bandwidth) / family.bandwidth_share.value_or(1);
  if (shape.family == KernelFamily::kRowwise && shape.m > 0)
    traffic = Overlapped(traffic, SecondsFor(bytes / shape.m, family.row_bandwidth));
  return Overlapped(arithmetic, traffic);
}

double IdealSeconds(const KernelCost& kernel, const DeviceFigures& device) {
  const std::optional<double> peak = kernel.shape ? PeakFor(*kernel.shape, device) : device.flops;
  return std::max(SecondsFor(kernel.flops, peak),
                  SecondsFor(static_cast<double>(kernel.bytes), device.memory_bandwidth));
}

}  // namespace

KernelShape KernelShape::Product(Precision precision, int64_t m, int64_t n, int64_t k) {
  return {KernelFamily::kProduct, precision, false, Extent(m), Extent(n), Extent(k)};
}

KernelShape KernelShape::Attention(Precision precision, int64_t queries, int64_t keys,
                                   int64_t head_dim, bool is_causal) {
  return {KernelFamily::kAttention, precision,    is_causal,
          Extent(queries),          Extent(keys), Extent(head_dim)};
}

KernelShape KernelShape::Elementwise(Precision precision) {
  return {KernelFamily::kElementwise, precision};
}

KernelShape KernelShape::Rowwise(Precision precision, int64_t rows) {
  return {KernelFamily::kRowwise, precision, false, Extent(rows)};
}

Precision PrecisionOf(DType dtype) {
  switch (dtype) {
    case DType::kBf16:
      return Precision::kBf16;
    case DType::kF16:
      return Precision::kF16;
    case DType::kF32:
    case DType::kC64:
      return Precision::kTf32;
    case DType::kF64:
    case DType::kC128:
    case DType::kS64:
    case DType::kU64:
      return Precision::kF64;
    case DType::kF8e5m2:
    case DType::kF8e4m3fn:
    case DType::kF8e4m3fnuz:
    case DType::kF8e4m3b11fnuz:
    case DType::kF8e5m2fnuz:
      return Precision::kF8;
    case DType::kPred:
    case DType::kS8:
    case DType::kU8:
    case DType::kQint8:
    case DType::kQuint8:
      return Precision::kS8;
    case DType::kS4:
    case DType::kU4:
      return Precision::kS4;
    default:
      // Wider integers have no matrix unit, and go at the rate of plain f32.
      return Precision::kF32;
  }
}

absl::Status KernelCost::Validate() const {
  const bool has_sound_shape = !shape || std::min({shape->m, shape->n, shape->k}) >= 0;
  if (flops >= 0 && bytes >= 0 && time.value_or(Duration(0)).count() >= 0 && has_sound_shape)
    return absl::OkStatus();
  return Refusal(Reason::kInvalidProgram, "a kernel's time, flops and bytes must not be negative");
}

Duration KernelCost::On(const DeviceFigures& figures) const {
  if (time) return *time;
  // A kernel of no stated shape runs at the peaks, after the floor of the simplest family.
  const FamilyFigures* family = FamilyOf(shape.value_or(KernelShape()), figures);
  const double seconds = shape && family != nullptr
                             ? ModelledSeconds(*this, *shape, *family, figures)
                             : IdealSeconds(*this, figures);
  const int64_t work = SaturatingRound(seconds * kPicosecondsInASecond);
  if (skips_launch) return Duration(work);
  const int64_t floor = family != nullptr ? family->floor.value_or(Duration(0)).count() : 0;
  const int64_t launch = figures.launch_overhead.value_or(Duration(0)).count();
  return Duration(SaturatingAdd(SaturatingAdd(launch, floor), work));
}

bool KernelCost::IsCalibratedOn(const DeviceFigures& figures) const {
  if (time) return true;
  const FamilyFigures* family = shape ? FamilyOf(*shape, figures) : nullptr;
  if (family == nullptr || !family->calibrated.value_or(false)) return false;
  // The shares were fitted mostly at the main rate, and other arithmetic may reach other shares.
  return !UsesMatrixUnits(*shape) || figures.PeakOf(shape->precision) == figures.flops;
}

const CostModel& RooflineModel() {
  class Roofline final : public CostModel {
    Duration Estimate(const KernelCost& kernel, const DeviceSpec& device) const override {
      return kernel.On(device.figures);
    }
    bool reads_signatures() const override { return false; }
  };
  static const Roofline kModel;
  return kModel;
}

}  // namespace podsim
