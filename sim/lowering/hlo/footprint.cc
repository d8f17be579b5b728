#include "podsim/sim/lowering/hlo/footprint.h"

#include <algorithm>
#include <string_view>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/hlo/syntax/syntax.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/primitives/tiling.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {
namespace {

// A TPU's compiler packs the types below a byte, even where another compiler's layout does not.
int BitsOnTpu(const FlowValue& value) {
  const std::string_view element = value.stored().element;
  if (element == "s2" || element == "u2") return 2;
  if (element == "s4" || element == "u4" || element == "f4e2m1fn") return 4;
  return value.stored().element_bits;
}

}  // namespace

std::string TypeOf(const FlowValue& value) {
  const std::string part = value.shrinkage > 1 ? Cat("/", value.shrinkage) : "";
  return Cat(value.stored().element, "[", Join(value.type->dimensions, ","), "]", part);
}

int64_t BytesOfElements(const FlowValue& value, int64_t elements) {
  const int bits = value.stored().element_bits;
  if (value.shrinkage > 1)
    elements = std::min(elements, value.type->element_count() / value.shrinkage);
  return bits % 8 == 0 ? SaturatingMultiply(elements, bits / 8)
                       : CeilDivide(SaturatingMultiply(elements, bits), 8);
}

int64_t DenseBytes(const FlowValue& value) {
  return BytesOfElements(value, value.type->element_count());
}

int64_t PaddedBytes(const FlowValue& value, bool assumes_tiles) {
  const HloArray& type = *value.type;
  Shape sizes = Pick(type.dimensions, type.MemoryOrder());
  if (type.tile.empty()) {
    if (!assumes_tiles) return DenseBytes(value);
    return LeastTiledBytesOfBits(sizes, BitsOnTpu(value)) / value.shrinkage;
  }
  if (sizes.size() < type.tile.size())
    sizes.insert(sizes.begin(), type.tile.size() - sizes.size(), 1);
  const size_t untiled = sizes.size() - type.tile.size();
  for (size_t i = 0; i < type.tile.size(); ++i) {
    const size_t at = untiled + i;
    if (type.tile[i] > 0) {
      sizes[at] = RoundUp(sizes[at], type.tile[i]);
    } else if (at + 1 < sizes.size()) {
      // The tile merges this dimension into the next.
      sizes[at + 1] = SaturatingMultiply(sizes[at + 1], sizes[at]);
      sizes[at] = 1;
    }
  }
  return BytesOfElements(value, Product(sizes));
}

bool IsInDeviceMemory(const Dataflow& flow, int value) {
  if (flow.values[value].is_unstored) return false;
  const int64_t space = flow.type(value).memory_space;
  return flow.uses_on_chip_memory ? space == 0 : space != kHostMemorySpace;
}

int64_t BytesOnDevice(const Dataflow& flow, int value, const DeviceFigures& figures) {
  if (!IsInDeviceMemory(flow, value)) return 0;
  return PaddedBytes(flow.values[value], figures.tile_padding.value_or(false));
}

int64_t AllocatedBytes(const Dataflow& flow, int value, const DeviceFigures& figures) {
  const int64_t alignment = std::max<int64_t>(1, figures.alignment.value_or(1));
  return RoundUp(BytesOnDevice(flow, value, figures), alignment);
}

}  // namespace podsim
