#include "podsim/sim/topology/hardware/tpu_generations.h"

#include <algorithm>
#include <tuple>

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/topology/hardware/kernel_catalog.h"
#include "podsim/sim/topology/json/topology_fields.h"

namespace podsim {

template <>
struct Table<TpuChip> {
  static constexpr std::string_view kName = "tpu_chip";
  static Fields<TpuChip> Make() {
    return {Required<&TpuChip::ici, BandwidthCodec>("ici", ""),
            Optional<&TpuChip::die_to_die, BandwidthCodec>("die_to_die", ""),
            Required<&TpuChip::pcie, BandwidthCodec>("pcie", ""),
            Required<&TpuChip::network, BandwidthCodec>("network", "")};
  }
};

template <>
struct Table<TpuCollectives> {
  static constexpr std::string_view kName = "tpu_collectives";
  static Fields<TpuCollectives> Make() {
    using C = TpuCollectives;
    return {Required<&C::launch_overhead>("launch_overhead", ""),
            Optional<&C::hop_latency>("hop_latency", ""),
            Required<&C::efficiency>("efficiency", ""),
            Required<&C::message_efficiency>("message_efficiency", ""),
            Required<&C::network_efficiency>("network_efficiency", "")};
  }
};

template <>
struct Table<TpuGeneration> {
  static constexpr std::string_view kName = "tpu_generation";
  static Fields<TpuGeneration> Make() {
    using G = TpuGeneration;
    return {Required<&G::names>("names", ""),
            Required<&G::kinds>("kinds", ""),
            Required<&G::devices_per_chip>("devices_per_chip", ""),
            Required<&G::cores_per_chip>("cores_per_chip", ""),
            Required<&G::shapes>("shapes", ""),
            Optional<&G::most_cubes>("most_cubes", ""),
            Optional<&G::sides_ascend>("sides_ascend", ""),
            Optional<&G::wraps_at>("wraps_at", ""),
            Optional<&G::most_chips_on_one_host>("most_chips_on_one_host", ""),
            Required<&G::device>("device", ""),
            Required<&G::chip>("chip", ""),
            Required<&G::collectives>("collectives", "")};
  }
};

namespace {

constexpr int kCubeSide = 4;
constexpr int kMostCubesAlongAnAxis = 64;

int SumOfSides(const SliceShape& shape) { return shape[0] + shape[1] + shape[2]; }

// By size; among equals, the one nearest a cube, with ascending sides, comes first. That one is
// what a Cloud name means.
std::vector<SliceShape> AllSlices(const TpuGeneration& generation) {
  std::vector<SliceShape> slices;
  for (const std::vector<int>& shape : generation.shapes) {
    slices.push_back({shape[0], shape[1], shape.size() == 3 ? shape[2] : 1});
  }
  const auto most = [&](int so_far) {
    return std::min(kMostCubesAlongAnAxis, generation.most_cubes / so_far);
  };
  for (int x = 1; x <= most(1); ++x) {
    for (int y = 1; y <= most(x); ++y) {
      for (int z = 1; z <= most(x * y); ++z) {
        if (generation.sides_ascend && (x > y || y > z)) continue;
        slices.push_back({x * kCubeSide, y * kCubeSide, z * kCubeSide});
      }
    }
  }
  std::sort(slices.begin(), slices.end(), [](const SliceShape& a, const SliceShape& b) {
    return std::tuple(Product(a), SumOfSides(a), a) < std::tuple(Product(b), SumOfSides(b), b);
  });
  return slices;
}

std::string Spell(const TpuGeneration& generation, const SliceShape& shape, bool by_shape) {
  const std::string sides =
      Join(absl::MakeConstSpan(shape).first(generation.shapes[0].size()), "x");
  const std::string prefix = Cat("tpu-", generation.names[0], "-");
  if (by_shape) return prefix + sides;
  return Cat(prefix, Product(shape) * generation.cores_per_chip, " (", sides, ")");
}

// The slices of the next smaller, the same and the next larger size.
std::vector<std::string> Nearest(const TpuGeneration& generation,
                                 const std::vector<SliceShape>& slices, int64_t cores,
                                 bool by_shape) {
  const SliceShape* smaller = nullptr;
  const SliceShape* same = nullptr;
  const SliceShape* larger = nullptr;
  for (const SliceShape& slice : slices) {
    const int64_t size = Product(slice) * generation.cores_per_chip;
    if (size < cores && (smaller == nullptr || Product(*smaller) < Product(slice)))
      smaller = &slice;
    if (size == cores && same == nullptr) same = &slice;
    if (size > cores && larger == nullptr) larger = &slice;
  }
  std::vector<std::string> names;
  for (const SliceShape* slice : {smaller, same, larger}) {
    if (slice != nullptr) names.push_back(Spell(generation, *slice, by_shape));
  }
  return names;
}

}  // namespace

CollectiveModel TpuGeneration::LibraryModel() const {
  const Protocol rings{.hop_latency = collectives.hop_latency,
                       .efficiency = collectives.efficiency};
  return {.launch_overhead = collectives.launch_overhead,
          .ll = rings,
          .ll128 = rings,
          .simple = rings,
          .channels = 1,
          .channel_bandwidth = *device.memory_bandwidth,
          .network_efficiency = collectives.network_efficiency,
          .point_to_point = Protocol{.efficiency = collectives.message_efficiency}};
}

bool TpuGeneration::Wraps(const SliceShape& shape, int axis) const {
  if (most_cubes == 0) return shape[axis] == wraps_at;
  return std::all_of(shape.begin(), shape.end(), [](int side) { return side % kCubeSide == 0; });
}

absl::StatusOr<SliceShape> TpuGeneration::FindSlice(std::string_view size) const {
  std::vector<int64_t> numbers;
  for (const std::string_view side : Split(size, 'x')) {
    numbers.push_back(std::max<int64_t>(ParseInt(side).value_or(0), 0));
  }
  const bool by_shape = numbers.size() > 1;
  const int64_t cores = SaturatingMultiply(Product(numbers), by_shape ? cores_per_chip : 1);
  if (numbers.size() == 2) numbers.push_back(1);
  const std::vector<SliceShape> slices = AllSlices(*this);
  for (const SliceShape& slice : slices) {
    const bool is_match = by_shape ? std::ranges::equal(slice, numbers)
                                   : !numbers.empty() && Product(slice) * cores_per_chip == cores;
    if (is_match) return slice;
  }
  return absl::InvalidArgumentError(
      Cat("there is no TPU ", names[0], " slice of ", by_shape ? "shape " : "size ", Quoted(size),
          ". The nearest that exist: ", Join(Nearest(*this, slices, cores, by_shape)), "."));
}

const std::vector<TpuGeneration>& TpuGenerations() {
  static const std::vector<TpuGeneration> kGenerations = [] {
    auto generations = Read<std::vector<TpuGeneration>>(
        JsonDocument::Parse(std::string(EmbeddedFile("topologies/tpu.json")))->root());
    for (TpuGeneration& generation : generations)
      AddKernelModels(generation.names[0], generation.device);
    return generations;
  }();
  return kGenerations;
}

const TpuGeneration* GenerationOfKind(std::string_view kind) {
  if (kind.empty()) return nullptr;
  for (const TpuGeneration& generation : TpuGenerations()) {
    for (const std::string& known : generation.kinds) {
      if (EqualsIgnoringCase(known, kind)) return &generation;
    }
  }
  return nullptr;
}

}  // namespace podsim
