// Fields that several parts of a topology file share.
#pragma once

#include <array>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/topology/json/kernel_model_json.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

using CountCodec = RangeCodec<1, limits::kDevices>;
using IndexCodec = RangeCodec<0, limits::kDeviceId>;

inline constexpr std::array<std::string_view, 3> kLinkKindNames = {"fabric", "pcie", "network"};
inline constexpr std::array<std::string_view, 2> kRoutingNames = {"shortest", "dimension_order"};
inline constexpr std::array<std::string_view, 2> kOrderingNames = {"free", "nccl"};

inline constexpr std::array<std::string_view, 2> kNetworkShapeNames = {"rail", "fat_tree"};

struct ShareCodec : Codec<double> {
  static double Read(Json json) {
    const double share = json.AsDouble();
    if (share < 0.001 || share > 1) json.FailExpecting("a share from 0.001 to 1");
    return share;
  }
};

struct FactorCodec : Codec<double> {
  static double Read(Json json) {
    if (json.AsDouble() < 1e-6 || json.AsDouble() > 1e6)
      json.FailExpecting("a factor from 0.000001 to 1000000");
    return json.AsDouble();
  }
};

// Each writes an integer where that is exact.
void WriteNanoseconds(std::string_view key, Duration time, JsonWriter& out);
void WriteRate(std::string_view key, double rate, JsonWriter& out);

// For a struct derived from DeviceFigures.
template <typename Struct>
Fields<Struct> FigureFields() {
  using F = DeviceFigures;
  return {
      Optional<&F::memory, BytesCodec>("memory", "Its capacity. Without one it has no limit."),
      Optional<&F::reserved, BytesCodec>("reserved", "The part that programs cannot use."),
      Optional<&F::alignment, BytesCodec>("alignment", "Buffers are rounded up to this size."),
      Optional<&F::on_chip_memory, BytesCodec>("on_chip_memory", "A TPU core's VMEM."),
      Optional<&F::tile_padding>("tile_padding", "Whether tensors are padded to a TPU's tiles."),
      Optional<&F::flops, FlopRateCodec>("flops", "Its 16-bit rate, such as \"312TFLOP/s\"."),
      Optional<&F::peaks>("peaks", "Its rate in other precisions, such as \"f32\" or \"f8\"."),
      Optional<&F::kernels>("kernels", "How near each family of kernels comes to the peaks."),
      Optional<&F::f16_kernels>("f16_kernels", "The same for f16, if that is emulated."),
      Optional<&F::memory_bandwidth, BandwidthCodec>("memory_bandwidth", "Such as \"2TB/s\"."),
      Optional<&F::launch_overhead>("launch_overhead", "Added to the time of each kernel."),
      Optional<&F::copy_engines, CountCodec>("copy_engines", "How many copies it runs at once."),
      Optional<&F::max_in_flight, CountCodec>("max_in_flight", "How many ops it runs at once."),
  };
}

template <>
struct Table<DeviceFigures> {
  static constexpr std::string_view kName = "figures";
  static Fields<DeviceFigures> Make() { return FigureFields<DeviceFigures>(); }
};

}  // namespace podsim
