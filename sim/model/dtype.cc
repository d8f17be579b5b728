#include "podsim/sim/model/dtype.h"

#include <array>
#include <string>

#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

enum class ValueSupport : uint8_t { kNone, kInModules, kStandard };
constexpr ValueSupport kInModules = ValueSupport::kInModules;
constexpr ValueSupport kStandard = ValueSupport::kStandard;

struct DTypeRow {
  // XLA's name comes first.
  std::array<std::string_view, 3> names;
  int size;
  ValueSupport values = ValueSupport::kNone;
};

constexpr std::array<DTypeRow, kDTypeCount> kRows = {{
    {{"unknown"}, 0},
    {{"f32", "float32", "float"}, 4, kStandard},
    {{"f64", "float64", "double"}, 8, kStandard},
    {{"s32", "int32"}, 4, kStandard},
    {{"u8", "uint8"}, 1, kStandard},
    {{"s16", "int16"}, 2, kStandard},
    {{"s8", "int8"}, 1, kStandard},
    {{"string"}, 8},
    {{"c64", "complex64"}, 8, kInModules},
    {{"s64", "int64"}, 8, kStandard},
    {{"pred", "bool", "bool_"}, 1, kStandard},
    {{"qint8"}, 1},
    {{"quint8"}, 1},
    {{"qint32"}, 4},
    {{"bf16", "bfloat16"}, 2, kStandard},
    {{"qint16"}, 2},
    {{"quint16"}, 2},
    {{"u16", "uint16"}, 2, kStandard},
    {{"c128", "complex128"}, 16, kInModules},
    {{"f16", "float16", "half"}, 2, kStandard},
    {{"resource"}, 8},
    {{"variant"}, 8},
    {{"u32", "uint32"}, 4, kStandard},
    {{"u64", "uint64"}, 8, kStandard},
    {{"f8e5m2", "float8_e5m2"}, 1, kInModules},
    {{"f8e4m3fn", "float8_e4m3fn"}, 1, kInModules},
    {{"f8e4m3fnuz", "float8_e4m3fnuz"}, 1, kInModules},
    {{"f8e4m3b11fnuz", "float8_e4m3b11fnuz"}, 1, kInModules},
    {{"f8e5m2fnuz", "float8_e5m2fnuz"}, 1, kInModules},
    {{"s4", "int4"}, 1, kInModules},
    {{"u4", "uint4"}, 1, kInModules},
}};

const DTypeRow& RowOf(DType dtype) { return kRows.at(static_cast<size_t>(dtype)); }

}  // namespace

std::string_view NameOf(DType dtype) { return RowOf(dtype).names[0]; }
int SizeOf(DType dtype) { return RowOf(dtype).size; }
bool HasValues(DType dtype) { return RowOf(dtype).values != ValueSupport::kNone; }
bool IsStandard(DType dtype) { return RowOf(dtype).values == kStandard; }

DType RealTypeOf(DType dtype) {
  if (dtype == DType::kC64) return DType::kF32;
  return dtype == DType::kC128 ? DType::kF64 : dtype;
}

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
