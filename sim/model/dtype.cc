#include "podsim/sim/model/dtype.h"

#include <array>
#include <string>

#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

struct DTypeRow {
  // XLA's name comes first.
  std::array<std::string_view, 3> names;
  int size;
  bool has_values = false;
};

constexpr std::array<DTypeRow, kDTypeCount> kRows = {{
    {{"unknown"}, 0},
    {{"f32", "float32", "float"}, 4, true},
    {{"f64", "float64", "double"}, 8, true},
    {{"s32", "int32"}, 4, true},
    {{"u8", "uint8"}, 1, true},
    {{"s16", "int16"}, 2, true},
    {{"s8", "int8"}, 1, true},
    {{"string"}, 8},
    {{"c64", "complex64"}, 8},
    {{"s64", "int64"}, 8, true},
    {{"pred", "bool", "bool_"}, 1, true},
    {{"qint8"}, 1},
    {{"quint8"}, 1},
    {{"qint32"}, 4},
    {{"bf16", "bfloat16"}, 2, true},
    {{"qint16"}, 2},
    {{"quint16"}, 2},
    {{"u16", "uint16"}, 2, true},
    {{"c128", "complex128"}, 16},
    {{"f16", "float16", "half"}, 2, true},
    {{"resource"}, 8},
    {{"variant"}, 8},
    {{"u32", "uint32"}, 4, true},
    {{"u64", "uint64"}, 8, true},
    {{"f8e5m2", "float8_e5m2"}, 1},
    {{"f8e4m3fn", "float8_e4m3fn"}, 1},
    {{"f8e4m3fnuz", "float8_e4m3fnuz"}, 1},
    {{"f8e4m3b11fnuz", "float8_e4m3b11fnuz"}, 1},
    {{"f8e5m2fnuz", "float8_e5m2fnuz"}, 1},
    {{"s4", "int4"}, 1},
    {{"u4", "uint4"}, 1},
}};

const DTypeRow& RowOf(DType dtype) { return kRows.at(static_cast<size_t>(dtype)); }

}  // namespace

std::string_view NameOf(DType dtype) { return RowOf(dtype).names[0]; }
int SizeOf(DType dtype) { return RowOf(dtype).size; }
bool HasValues(DType dtype) { return RowOf(dtype).has_values; }

std::optional<DType> ParseDType(std::string_view name) {
  const std::string lower = Lower(name);
  name = lower;
  for (const std::string_view prefix : {"dt_", "tf.", "np.", "jnp."}) Consume(name, prefix);
  constexpr std::string_view kRefSuffix = "_ref";
  if (name.ends_with(kRefSuffix)) name.remove_suffix(kRefSuffix.size());
  for (int number = 1; number < kDTypeCount && !name.empty(); ++number) {
    for (const std::string_view known : kRows[number].names) {
      if (known == name) return static_cast<DType>(number);
    }
  }
  return std::nullopt;
}

std::vector<std::string_view> DTypeSpellings() {
  std::vector<std::string_view> spellings;
  for (size_t column = 0; column < kRows[0].names.size(); ++column) {
    for (int number = 1; number < kDTypeCount; ++number) {
      if (!kRows[number].names[column].empty()) spellings.push_back(kRows[number].names[column]);
    }
  }
  return spellings;
}

}  // namespace podsim
