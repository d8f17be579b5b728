// One table of fields for each input struct drives reading, suggestions and the JSON Schema:
//
//   template <> struct Table<Point> {
//     static constexpr std::string_view kName = "point";
//     static Fields<Point> Make() {
//       return {Required<&Point::x>("x", "Across."), Optional<&Point::y>("y", "Down.")};
//     }
//   };
//   Point point = Read<Point>(json);
//
// Defaults are the struct's own initialisers. A type that is no struct gets a Codec.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/types/span.h"

#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {

// The named parts of a schema that is being written.
using SchemaDefinitions = std::map<std::string, std::string, std::less<>>;

// A field, with its struct's type erased so that reading is compiled once.
struct AnyField {
  std::string_view key;
  std::string_view description;
  bool required = false;
  void (*read)(Json value, void* object) = nullptr;
  std::string (*schema)(SchemaDefinitions& definitions) = nullptr;
  // As JSON, or empty where there is none to show.
  std::string (*default_value)() = nullptr;
  // Whether null may stand for an empty text or list.
  bool takes_null = false;
};

template <typename Struct>
struct Field : AnyField {};
template <typename Struct>
using Fields = std::vector<Field<Struct>>;

template <typename Struct>
struct Table;

template <typename Struct>
absl::Span<const AnyField> FieldsOf() {
  static const std::vector<AnyField> kFields = [] {
    const Fields<Struct> fields = Table<Struct>::Make();
    return std::vector<AnyField>(fields.begin(), fields.end());
  }();
  return kFields;
}

// Refuses unknown, repeated and missing keys. A null is no number, flag or object.
// Keys among `others` belong to someone else, and are passed over.
void ReadFields(Json object, absl::Span<const AnyField> fields, void* into,
                absl::Span<const AnyField> others = {});
// Refuses an object that has a key twice.
Json UniqueMembers(Json object);

std::string ObjectSchema(absl::Span<const AnyField> fields, SchemaDefinitions& definitions);
// A reference to the definition `name`, which is made from `fields` on first use.
std::string DefineObject(std::string_view name, absl::Span<const AnyField> fields,
                         SchemaDefinitions& definitions);
std::string AnyOfSchema(const std::vector<std::string>& schemas);
std::string ListSchema(std::string_view element);
std::string EnumSchema(const std::vector<std::string_view>& names);

// Read(json) gives a T or throws BadInput; Schema(definitions) describes what it takes.
template <typename T>
struct Codec {
  static T Read(Json json) {
    T value{};
    ReadFields(json, FieldsOf<T>(), &value);
    return value;
  }
  static std::string Schema(SchemaDefinitions& definitions) {
    return DefineObject(Table<T>::kName, FieldsOf<T>(), definitions);
  }
};

template <typename T>
T Read(Json json) {
  return Codec<T>::Read(json);
}

template <typename Pointer>
struct MemberOf;
template <typename Struct, typename Value>
struct MemberOf<Value Struct::*> {
  using Owner = Struct;
  using Type = Value;
};

template <typename T>
inline constexpr bool kIsTextOrList = std::is_convertible_v<T, std::string_view>;
template <typename T>
inline constexpr bool kIsTextOrList<std::vector<T>> = true;
template <>
inline constexpr bool kIsTextOrList<std::optional<std::string>> = true;

// Converts to a field of the member's struct, or of one derived from it.
template <auto kMember, typename MemberCodec>
struct FieldMaker {
  std::string_view key;
  std::string_view description;
  bool required;

  template <typename Struct>
  operator Field<Struct>() const {  // NOLINT(google-explicit-constructor)
    const auto read = [](Json value, void* object) {
      static_cast<Struct*>(object)->*kMember = MemberCodec::Read(value);
    };
    const bool takes_null = !required && kIsTextOrList<typename MemberOf<decltype(kMember)>::Type>;
    return {{key, description, required, read, &MemberCodec::Schema, &DefaultValue, takes_null}};
  }

  static std::string DefaultValue() {
    using Member = MemberOf<decltype(kMember)>;
    if constexpr (std::is_arithmetic_v<typename Member::Type>) {
      return JsonWriter().Value(typename Member::Owner{}.*kMember).Take();
    }
    return "";
  }
};

template <auto kMember, typename MemberCodec = Codec<typename MemberOf<decltype(kMember)>::Type>>
FieldMaker<kMember, MemberCodec> Required(std::string_view key, std::string_view description) {
  return {key, description, true};
}

template <auto kMember, typename MemberCodec = Codec<typename MemberOf<decltype(kMember)>::Type>>
FieldMaker<kMember, MemberCodec> Optional(std::string_view key, std::string_view description) {
  return {key, description, false};
}

template <typename Struct>
Fields<Struct> operator+(Fields<Struct> first, const Fields<Struct>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Declares a codec whose functions are defined in a .cc file.
#define PODSIM_CODEC_FUNCTIONS(Type) \
  static Type Read(Json json);       \
  static std::string Schema(SchemaDefinitions& definitions)

template <>
struct Codec<bool> {
  PODSIM_CODEC_FUNCTIONS(bool);
};
template <>
struct Codec<int> {
  PODSIM_CODEC_FUNCTIONS(int);
};
template <>
struct Codec<int64_t> {
  PODSIM_CODEC_FUNCTIONS(int64_t);
};
template <>
struct Codec<uint64_t> {
  PODSIM_CODEC_FUNCTIONS(uint64_t);
};
template <>
struct Codec<double> {
  PODSIM_CODEC_FUNCTIONS(double);
};
template <>
struct Codec<std::string> {
  PODSIM_CODEC_FUNCTIONS(std::string);
};
// A view into the document.
template <>
struct Codec<std::string_view> {
  PODSIM_CODEC_FUNCTIONS(std::string_view);
};
// Any value, left unread.
template <>
struct Codec<Json> {
  PODSIM_CODEC_FUNCTIONS(Json);
};
template <>
struct Codec<Duration> {
  PODSIM_CODEC_FUNCTIONS(Duration);
};
struct BytesCodec {
  PODSIM_CODEC_FUNCTIONS(int64_t);
};
// Rates are positive.
struct BandwidthCodec {
  PODSIM_CODEC_FUNCTIONS(double);
};
struct FlopRateCodec {
  PODSIM_CODEC_FUNCTIONS(double);
};

template <int64_t kLeast, int64_t kMost, typename Integer = int>
struct RangeCodec {
  static Integer Read(Json json) {
    const int64_t number = json.AsInt();
    if (number < kLeast) json.FailExpecting(Cat("at least ", kLeast));
    if (number > kMost) json.FailExpecting(Cat("at most the limit of ", kMost));
    return static_cast<Integer>(number);
  }
  static std::string Schema(SchemaDefinitions& /*definitions*/) {
    return Cat(R"({"type":"integer","minimum":)", kLeast, R"(,"maximum":)", kMost, "}");
  }
};

template <typename T>
struct Codec<std::optional<T>> : Codec<T> {};

template <typename T, typename ElementCodec = Codec<T>>
struct ListCodec {
  static std::vector<T> Read(Json json) {
    std::vector<T> list;
    list.reserve(json.size());
    for (const Json element : json.Elements()) list.push_back(ElementCodec::Read(element));
    return list;
  }
  static std::string Schema(SchemaDefinitions& definitions) {
    return ListSchema(ElementCodec::Schema(definitions));
  }
};
template <typename T>
struct Codec<std::vector<T>> : ListCodec<T> {};

// An object with the user's own keys, in their order.
template <typename T>
using Keyed = std::vector<std::pair<std::string, T>>;

template <typename T, typename ValueCodec = Codec<T>>
struct KeyedCodec {
  static Keyed<T> Read(Json json) {
    Keyed<T> members;
    for (const Json member : UniqueMembers(json)) {
      members.emplace_back(member.key(), ValueCodec::Read(member));
    }
    return members;
  }
  static std::string Schema(SchemaDefinitions& definitions) {
    return Cat(R"({"type":"object","additionalProperties":)", ValueCodec::Schema(definitions), "}");
  }
};
template <typename T>
struct Codec<Keyed<T>> : KeyedCodec<T> {};

// Leaves a value for later, but describes it as `Described` does.
template <typename Described>
struct Unread {
  static Json Read(Json json) { return json; }
  static std::string Schema(SchemaDefinitions& definitions) {
    return Described::Schema(definitions);
  }
};

// The position of the string among `names`, in any letter case.
size_t ReadChoice(Json json, absl::Span<const std::string_view> names);

// For an enum whose values count from 0, named in order by the array `kNames`.
template <typename Enum, const auto& kNames>
struct EnumCodec {
  static Enum Read(Json json) { return static_cast<Enum>(ReadChoice(json, kNames)); }
  static std::string Schema(SchemaDefinitions& /*definitions*/) {
    return EnumSchema({kNames.begin(), kNames.end()});
  }
};

}  // namespace podsim
