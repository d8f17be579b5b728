#include "podsim/sim/hlo/syntax/scanner.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/model/dtype.h"

namespace podsim {
namespace {

bool IsInWord(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-'; }

constexpr int kByteBits = 8;
constexpr int kWidestElementBits = 128;

// As stored: a type below 8 bits takes a byte, unless its layout packs it.
std::optional<int> BitsOf(std::string_view element) {
  if (element == "token" || element == "opaque") return 0;
  if (element == "pred") return kByteBits;
  const bool has_family = Consume(element, "bf") || Consume(element, "f") ||
                          Consume(element, "s") || Consume(element, "u") || Consume(element, "c");
  if (!has_family) return std::nullopt;
  const int64_t bits = ConsumeDigits(element).value_or(0);
  // Such as f32 and s4, or f8e4m3fn.
  const bool is_plain = element.empty() && std::has_single_bit(static_cast<uint64_t>(bits)) &&
                        bits <= kWidestElementBits;
  const bool is_narrow_float = element.starts_with('e') && bits <= kByteBits;
  if (!is_plain && !is_narrow_float) return std::nullopt;
  return std::max(kByteBits, static_cast<int>(bits));
}

}  // namespace

std::string_view HloScanner::Word() {
  Take("%");
  const std::string_view word = TakeWhile([](char c) { return IsInWord(c); });
  if (word.empty()) FailExpecting("a name");
  return word;
}

bool HloScanner::TakeWord(std::string_view word) {
  if (Peek() != word[0] || !rest_.starts_with(word)) return false;
  const bool goes_on = rest_.size() > word.size() && IsInWord(rest_[word.size()]);
  if (goes_on) return false;
  rest_.remove_prefix(word.size());
  return true;
}

int64_t HloScanner::Integer() {
  const bool is_negative = Take("-");
  const int64_t size = Digits();
  if (size > limits::kElements) Fail(Cat("the number ", size, " is past the limit of 2^56"));
  return is_negative ? -size : size;
}

Shape HloScanner::IntegersUntil(std::string_view close) {
  Shape numbers;
  Items(close, [&] { numbers.push_back(Integer()); });
  return numbers;
}

HloType HloScanner::Type(int depth) {
  if (depth > limits::kNesting)
    Fail(Cat("tuples nest deeper than the limit of ", limits::kNesting));
  // A pinned buffer.
  if (Take("b(")) {
    HloType held = Type(depth + 1);
    Expect(")");
    return held;
  }
  if (!Take("(")) return {.array = Array()};
  HloType tuple{.is_tuple = true, .leaf_count = 0};
  Items(")", [&] {
    HloType& element = tuple.elements.emplace_back(Type(depth + 1));
    element.first_leaf = tuple.leaf_count;
    tuple.leaf_count += element.leaf_count;
  });
  return tuple;
}

HloArray HloScanner::Array() {
  HloArray array{.element = Word()};
  Expect("[");
  const std::optional<int> bits = BitsOf(array.element);
  if (!bits) Fail(Cat("unknown element type ", Quoted(array.element)));
  array.element_bits = *bits;
  array.dtype = ParseDType(array.element).value_or(DType::kUnknown);
  Items("]", [&] {
    if (Take("<=")) array.is_dynamic = true;
    array.dimensions.push_back(Integer());
  });
  if (const absl::Status status = ValidateShape(array.dimensions); !status.ok())
    Fail(ToStd(status.message()));
  // A brace after a space opens a computation or a literal.
  if (Touches('{')) Layout(array);
  return array;
}

void HloScanner::Layout(HloArray& array) {
  Expect("{");
  while (Peek() != ':' && Peek() != '}') {
    if (!array.minor_to_major.empty()) Expect(",");
    array.minor_to_major.push_back(Integer());
  }
  const std::vector<int> all = CountUp(std::ssize(array.dimensions));
  if (!std::is_permutation(all.begin(), all.end(), array.minor_to_major.begin(),
                           array.minor_to_major.end())) {
    Fail(Cat("the layout of ", array.ToString(), " must name each dimension once"));
  }
  Take(":");
  while (!Take("}")) LayoutDetail(array);
}

// One piece of `T(8,128)(2,1)E(4)S(1)`. Inner tiles and the rest do not change the size, and are
// passed over.
void HloScanner::LayoutDetail(HloArray& array) {
  if (Take("T(")) {
    do {
      array.tile.push_back(Take("*") ? 0 : std::max<int64_t>(1, Integer()));
    } while (Take(","));
    Expect(")");
  } else if (Take("S(")) {
    array.memory_space = Integer();
    Expect(")");
  } else if (Take("E(")) {
    array.element_bits = static_cast<int>(std::clamp<int64_t>(Integer(), 1, kWidestElementBits));
    Expect(")");
  } else if (Take("(")) {
    while (!Take(")")) {
      if (!Take(",")) Chunk();
    }
  } else if (AtEnd()) {
    FailExpecting("'}'");
  } else {
    Advance(1);
  }
}

}  // namespace podsim
