// How fast a device's kernels run: a peak rate for each precision, and for each family of kernels a
// few figures that say how near they come to it. docs/kernels.md explains each.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "podsim/sim/base/quantity.h"

namespace podsim {

// The arithmetic that a product is done in.
enum class Precision : uint8_t {
  kBf16,
  kF16,
  // f32 operands at XLA's precisions `default` (TF32, or a TPU's single bf16 pass), `high` and
  // `highest`.
  kTf32,
  kF32High,
  kF32,
  kF64,
  kF8,
  kF4,
  kS8,
  kS4,
};
inline constexpr std::array<std::string_view, 10> kPrecisionNames = {
    "bf16", "f16", "tf32", "f32_high", "f32", "f64", "f8", "f4", "s8", "s4"};

// Operations a second, by precision.
struct PeakRates {
  std::optional<double>& operator[](Precision precision) {
    return rates.at(static_cast<size_t>(precision));
  }
  const std::optional<double>& operator[](Precision precision) const {
    return rates.at(static_cast<size_t>(precision));
  }
  void FillFrom(const PeakRates& other);
  bool operator==(const PeakRates&) const = default;

  std::array<std::optional<double>, kPrecisionNames.size()> rates;
};

enum class KernelFamily : uint8_t {
  // Matrix products and convolutions.
  kProduct,
  // Fused attention, which never writes its scores to memory.
  kAttention,
  // Kernels that stream through their arrays: element-wise ops, copies and XLA's fusions.
  kElementwise,
  // Kernels that give each row to one compute unit, such as a library's norms and softmax.
  kRowwise,
};
inline constexpr std::array<std::string_view, 4> kKernelFamilyNames = {"product", "attention",
                                                                       "elementwise", "rowwise"};

// A figure that stays unset costs nothing.
struct FamilyFigures {
  // What the smallest kernel takes.
  std::optional<Duration> floor;
  // The shares of the peak rate, and of the memory's bandwidth, that a large kernel reaches.
  std::optional<double> peak_share;
  std::optional<double> bandwidth_share;
  // In place of `peak_share`, for operands of 8 bits or less.
  std::optional<double> narrow_peak_share;
  // A product's rows and columns are rounded up to this.
  std::optional<int> tile;
  // What each output costs besides its own sum, counted as further terms of that sum: filling the
  // pipeline and storing the result, or in attention the softmax of a score.
  std::optional<double> extra_depth;
  // The outputs that a product's compute units could have made while they wait for the last tile.
  // In attention, the scores that each query loses to starting up and to the tile on the diagonal.
  std::optional<double> idle_outputs;
  // The bytes a second at which one compute unit goes through one row.
  std::optional<double> row_bandwidth;
  // Whether measurements of this device stand behind the figures.
  std::optional<bool> calibrated;

  bool operator==(const FamilyFigures&) const = default;
};

struct KernelModel {
  FamilyFigures& operator[](KernelFamily family) {
    return families.at(static_cast<size_t>(family));
  }
  const FamilyFigures& operator[](KernelFamily family) const {
    return families.at(static_cast<size_t>(family));
  }
  // A family that has any figure of its own does not take over `calibrated`.
  void FillFrom(const KernelModel& other);
  bool operator==(const KernelModel&) const = default;

  std::array<FamilyFigures, kKernelFamilyNames.size()> families;
};

// An optional value that its copies share, since every device of a pod has the same one.
template <typename T>
class Shared {
 public:
  Shared() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): as std::optional's.
  Shared(const T& value) : value_(std::make_shared<const T>(value)) {}

  explicit operator bool() const { return value_ != nullptr; }
  const T& operator*() const { return *value_; }
  const T* operator->() const { return value_.get(); }
  T value_or(const T& otherwise) const { return value_ ? *value_ : otherwise; }

  // Sets each unset figure from `other`.
  void FillFrom(const Shared& other) {
    if (!value_) {
      value_ = other.value_;
    } else if (other.value_ && other.value_ != value_) {
      T merged = *value_;
      merged.FillFrom(*other);
      *this = merged;
    }
  }
  bool operator==(const Shared& other) const {
    return value_ == other.value_ || (value_ && other.value_ && *value_ == *other.value_);
  }

 private:
  std::shared_ptr<const T> value_;
};

}  // namespace podsim
