#include "podsim/sim/base/json/fields.h"

#include <bitset>
#include <cmath>
#include <limits>

#include "absl/container/flat_hash_set.h"

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"

namespace podsim {
namespace {

size_t PositionOf(std::string_view key, absl::Span<const AnyField> fields) {
  size_t position = 0;
  while (position < fields.size() && fields[position].key != key) ++position;
  return position;
}

[[noreturn]] void FailUnknownKey(Json member, absl::Span<const AnyField> fields,
                                 absl::Span<const AnyField> others) {
  std::vector<std::string_view> known;
  for (const AnyField& field : fields) known.push_back(field.key);
  for (const AnyField& field : others) known.push_back(field.key);
  member.Fail(Unknown("key", member.key(), known));
}

double ReadQuantity(Json json, QuantityKind dimension) {
  if (json.is_number()) {
    if (json.AsDouble() < 0) json.FailExpecting("a number that is not negative");
    return json.AsDouble();
  }
  if (!json.is_string()) json.FailExpecting("a number, or a string with a unit");
  const absl::StatusOr<double> quantity = ParseQuantity(json.AsString(), dimension);
  if (!quantity.ok()) json.Fail(ToStd(quantity.status().message()));
  return *quantity;
}

double ReadRate(Json json, QuantityKind dimension) {
  const double rate = ReadQuantity(json, dimension);
  if (rate < 1 || rate > 1e24) json.FailExpecting("a rate from 1 to 1e24 a second");
  return rate;
}

// A reference to an earlier answer may stand for any value.
constexpr char kReferenceSchema[] = R"({"type":"object","required":["$from"]})";
constexpr char kQuantitySchema[] = R"({"type":["number","string"],"minimum":0})";

}  // namespace

void ReadFields(Json object, absl::Span<const AnyField> fields, void* into,
                absl::Span<const AnyField> others) {
  std::bitset<64> seen;
  PODSIM_CHECK(fields.size() <= seen.size());
  for (const Json member : object.Members()) {
    const size_t position = PositionOf(member.key(), fields);
    if (position == fields.size()) {
      if (PositionOf(member.key(), others) == others.size()) FailUnknownKey(member, fields, others);
      continue;
    }
    if (seen[position]) member.Fail("this key is given twice");
    seen[position] = true;
    const AnyField& field = fields[position];
    if (member.is_null() && field.takes_null) continue;
    if (member.is_null() && !field.required)
      member.Fail("null is no value for this key. Give one, or leave the key out for its default.");
    field.read(member, into);
  }
  for (size_t position = 0; position < fields.size(); ++position) {
    const AnyField& field = fields[position];
    if (field.required && !seen[position]) {
      object.Fail(Cat("the key ", Quoted(field.key), " is missing. ", field.description));
    }
  }
}

Json UniqueMembers(Json object) {
  if (object.Members().size() < 2) return object;
  absl::flat_hash_set<absl::string_view> keys;
  for (const Json member : object) {
    if (!keys.insert(ToAbsl(member.key())).second) member.Fail("this key is given twice");
  }
  return object;
}

std::string ObjectSchema(absl::Span<const AnyField> fields, SchemaDefinitions& definitions) {
  JsonWriter out;
  std::vector<std::string_view> required;
  out.BeginObject().Member("type", "object").Key("properties").BeginObject();
  for (const AnyField& field : fields) {
    if (field.required) required.push_back(field.key);
    out.Key(field.key).BeginObject().Member("description", field.description);
    const std::string default_value = field.default_value();
    if (!field.required && !default_value.empty()) out.Key("default").Raw(default_value);
    out.Key("anyOf").BeginArray().Raw(field.schema(definitions)).Raw(kReferenceSchema);
    out.EndArray().EndObject();
  }
  out.EndObject().Member("required", required).Member("additionalProperties", false);
  return out.EndObject().Take();
}

std::string DefineObject(std::string_view name, absl::Span<const AnyField> fields,
                         SchemaDefinitions& definitions) {
  // The entry is made first, so that a struct that holds itself ends the recursion.
  const auto [entry, is_new] = definitions.emplace(name, "");
  if (is_new) entry->second = ObjectSchema(fields, definitions);
  return Cat(R"({"$ref":"#/definitions/)", name, R"("})");
}

std::string AnyOfSchema(const std::vector<std::string>& schemas) {
  return Cat(R"({"anyOf":[)", Join(schemas, ","), "]}");
}

std::string ListSchema(std::string_view element) {
  return Cat(R"({"type":"array","items":{"anyOf":[)", element, ",", kReferenceSchema, "]}}");
}

std::string EnumSchema(const std::vector<std::string_view>& names) {
  return JsonWriter().BeginObject().Member("enum", names).EndObject().Take();
}

size_t ReadChoice(Json json, absl::Span<const std::string_view> names) {
  const std::string_view typed = json.AsString();
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].size() == typed.size() && EqualsIgnoringCase(names[i], typed)) return i;
  }
  json.Fail(Unknown("value", typed, {names.begin(), names.end()}));
}

bool Codec<bool>::Read(Json json) { return json.AsBool(); }
std::string Codec<bool>::Schema(SchemaDefinitions&) { return R"({"type":"boolean"})"; }

int Codec<int>::Read(Json json) {
  using Limits = std::numeric_limits<int>;
  return RangeCodec<Limits::min(), Limits::max()>::Read(json);
}
std::string Codec<int>::Schema(SchemaDefinitions&) { return R"({"type":"integer"})"; }

int64_t Codec<int64_t>::Read(Json json) { return json.AsInt(); }
std::string Codec<int64_t>::Schema(SchemaDefinitions&) { return R"({"type":"integer"})"; }

uint64_t Codec<uint64_t>::Read(Json json) { return json.AsUnsigned(); }
std::string Codec<uint64_t>::Schema(SchemaDefinitions&) {
  return R"({"type":"integer","minimum":0})";
}

double Codec<double>::Read(Json json) { return json.AsDouble(); }
std::string Codec<double>::Schema(SchemaDefinitions&) { return R"({"type":"number"})"; }

std::string Codec<std::string>::Read(Json json) { return std::string(json.AsString()); }
std::string Codec<std::string>::Schema(SchemaDefinitions&) { return R"({"type":"string"})"; }

std::string_view Codec<std::string_view>::Read(Json json) { return json.AsString(); }
std::string Codec<std::string_view>::Schema(SchemaDefinitions&) { return R"({"type":"string"})"; }

Json Codec<Json>::Read(Json json) { return json; }
std::string Codec<Json>::Schema(SchemaDefinitions&) { return "{}"; }

Duration Codec<Duration>::Read(Json json) {
  const double nanoseconds = ReadQuantity(json, QuantityKind::kTime);
  const int64_t picoseconds = SaturatingRound(nanoseconds * 1000);
  if (picoseconds == kSaturated) json.FailExpecting("a time under the limit of 104 days");
  return Duration(picoseconds);
}
std::string Codec<Duration>::Schema(SchemaDefinitions&) { return kQuantitySchema; }

int64_t BytesCodec::Read(Json json) {
  constexpr int64_t kMost = int64_t{1} << 60;
  const double bytes = ReadQuantity(json, QuantityKind::kBytes);
  if (bytes > static_cast<double>(kMost)) json.FailExpecting("a size within the limit of 1024 PiB");
  return json.is_number() ? json.AsInt() : std::llround(bytes);
}
std::string BytesCodec::Schema(SchemaDefinitions&) { return kQuantitySchema; }

double BandwidthCodec::Read(Json json) { return ReadRate(json, QuantityKind::kBandwidth); }
std::string BandwidthCodec::Schema(SchemaDefinitions&) { return kQuantitySchema; }

double FlopRateCodec::Read(Json json) { return ReadRate(json, QuantityKind::kFlopRate); }
std::string FlopRateCodec::Schema(SchemaDefinitions&) { return kQuantitySchema; }

}  // namespace podsim
