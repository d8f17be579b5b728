#include "podsim/sim/topology/json/kernel_model_json.h"

#include <algorithm>

#include "podsim/sim/topology/json/topology_fields.h"

namespace podsim {
namespace {

struct ExtraCodec : Codec<double> {
  static double Read(Json json) {
    const double count = json.AsDouble();
    if (count < 0 || count > 1e12) json.FailExpecting("a number from 0 to 1e12");
    return count;
  }
};

absl::Span<const AnyField> FamilyFields() {
  using F = FamilyFigures;
  static const std::vector<AnyField> kFields = [] {
    const Fields<F> fields = {
        Optional<&F::floor>("floor", "What the smallest kernel takes."),
        Optional<&F::peak_share, ShareCodec>("peak_share", "Of the peak rate."),
        Optional<&F::bandwidth_share, ShareCodec>("bandwidth_share", "Of the memory's rate."),
        Optional<&F::narrow_peak_share, ShareCodec>("narrow_peak_share",
                                                    "Of the peak rate, for 8 bits or less."),
        Optional<&F::tile, CountCodec>("tile", "Rows and columns are rounded up to it."),
        Optional<&F::extra_depth, ExtraCodec>("extra_depth", "Terms added to each output's sum."),
        Optional<&F::idle_outputs, ExtraCodec>(
            "idle_outputs", "Outputs added to each product, or scores to each query."),
        Optional<&F::row_bandwidth, BandwidthCodec>("row_bandwidth", "The rate within one row."),
        Optional<&F::calibrated>("calibrated", "Whether measurements back these figures.")};
    return std::vector<AnyField>(fields.begin(), fields.end());
  }();
  return kFields;
}

size_t PositionOfKey(Json member, std::string_view what, absl::Span<const std::string_view> names) {
  const auto* const found = std::ranges::find(names, member.key());
  if (found == names.end()) member.Fail(Unknown(what, member.key(), {names.begin(), names.end()}));
  return found - names.begin();
}

std::string SchemaOfKeys(absl::Span<const std::string_view> names, std::string_view value) {
  return Cat(R"({"type":"object","propertyNames":)", EnumSchema({names.begin(), names.end()}),
             R"(,"additionalProperties":)", value, "}");
}

void WriteFamily(const FamilyFigures& family, JsonWriter& out) {
  const auto write = [&](std::string_view key, const auto& figure) {
    if (figure) out.Member(key, *figure);
  };
  out.BeginObject();
  if (family.floor) WriteNanoseconds("floor", *family.floor, out);
  write("peak_share", family.peak_share);
  write("bandwidth_share", family.bandwidth_share);
  write("narrow_peak_share", family.narrow_peak_share);
  write("tile", family.tile);
  write("extra_depth", family.extra_depth);
  write("idle_outputs", family.idle_outputs);
  if (family.row_bandwidth) WriteRate("row_bandwidth", *family.row_bandwidth, out);
  write("calibrated", family.calibrated);
  out.EndObject();
}

}  // namespace

FamilyFigures Codec<FamilyFigures>::Read(Json json) {
  FamilyFigures figures;
  ReadFields(json, FamilyFields(), &figures);
  return figures;
}

std::string Codec<FamilyFigures>::Schema(SchemaDefinitions& definitions) {
  return DefineObject("kernel_family", FamilyFields(), definitions);
}

Shared<PeakRates> Codec<Shared<PeakRates>>::Read(Json json) {
  PeakRates peaks;
  for (const Json member : UniqueMembers(json))
    peaks.rates.at(PositionOfKey(member, "precision", kPrecisionNames)) =
        FlopRateCodec::Read(member);
  return peaks;
}

std::string Codec<Shared<PeakRates>>::Schema(SchemaDefinitions& definitions) {
  return SchemaOfKeys(kPrecisionNames, FlopRateCodec::Schema(definitions));
}

Shared<KernelModel> Codec<Shared<KernelModel>>::Read(Json json) {
  KernelModel model;
  for (const Json member : UniqueMembers(json)) {
    const size_t family = PositionOfKey(member, "family of kernels", kKernelFamilyNames);
    model.families.at(family) = Codec<FamilyFigures>::Read(member);
  }
  return model;
}

std::string Codec<Shared<KernelModel>>::Schema(SchemaDefinitions& definitions) {
  return SchemaOfKeys(kKernelFamilyNames, Codec<FamilyFigures>::Schema(definitions));
}

void WritePeaks(const PeakRates& peaks, JsonWriter& out) {
  out.BeginObject();
  for (size_t k = 0; k < peaks.rates.size(); ++k) {
    if (const std::optional<double>& rate = peaks.rates.at(k))
      WriteRate(kPrecisionNames.at(k), *rate, out);
  }
  out.EndObject();
}

void WriteKernelModel(const KernelModel& model, JsonWriter& out) {
  out.BeginObject();
  for (size_t k = 0; k < model.families.size(); ++k) {
    if (model.families.at(k) == FamilyFigures()) continue;
    out.Key(kKernelFamilyNames.at(k));
    WriteFamily(model.families.at(k), out);
  }
  out.EndObject();
}

}  // namespace podsim
