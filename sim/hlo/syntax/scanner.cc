#include "podsim/sim/hlo/syntax/scanner.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/model/dtype.h"

namespace podsim {
namespace {

bool IsInWord(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-'; }

// As stored: a type below 8 bits takes a byte, unless its layout packs it.
std::optional<int> BitsOf(std::string_view element) {
  if (element == "token" || element == "opaque") return 0;
  if (element == "pred") return 8;
  if (!Consume(element, "bf") && !Consume(element, "f") && !Consume(element, "s") &&
      !Consume(element, "u") && !Consume(element, "c"))
    return std::nullopt;
  const int64_t bits = ConsumeDigits(element).value_or(0);
  const bool is_known = element.empty()
                            ? std::has_single_bit(static_cast<uint64_t>(bits)) && bits <= 128
                            : element.starts_with('e') && bits <= 8;
  return is_known ? std::optional(std::max(8, static_cast<int>(bits))) : std::nullopt;
}

}  // namespace

std::string_view HloScanner::Word() {
  Take("%");
  const size_t length = std::find_if_not(rest_.begin(), rest_.end(), IsInWord) - rest_.begin();
  if (length == 0) FailExpecting("a name");
  return Advance(length);
}

bool HloScanner::TakeWord(std::string_view word) {
  if (Peek() != word[0] || !rest_.starts_with(word)) return false;
  return (rest_.size() == word.size() || !IsInWord(rest_[word.size()])) && Consume(rest_, word);
}

int64_t HloScanner::Integer() {
  const bool is_negative = Take("-");
  const std::optional<int64_t> size = ConsumeDigits(rest_);
  if (!size) FailExpecting("a number");
  if (*size > limits::kElements) Fail(Cat("the number ", *size, " is past the limit of 2^56"));
  return is_negative ? -*size : *size;
}

Shape HloScanner::IntegersUntil(std::string_view close) {
  Shape numbers;
  while (!Take(close)) {
    if (!numbers.empty()) Expect(",");
    numbers.push_back(Integer());
  }
  return numbers;
}

std::string_view HloScanner::Chunk() {
  Peek();
  int64_t depth = 0;
  bool in_string = false;
  size_t length = 0;
  for (; length < rest_.size(); ++length) {
    const char c = rest_[length];
    if (in_string && c == '\\') ++length;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    const bool closes = c == '}' || c == ']' || c == ')';
    if (depth == 0 && (closes || c == ',' || absl::ascii_isspace(c))) break;
    if (closes) --depth;
    if (c == '{' || c == '[' || c == '(') ++depth;
  }
  if (in_string || depth > 0)
    Fail(Cat("the text is cut off, or a ", in_string ? "string" : "bracket",
             " on this line is never closed"));
  if (length == 0) FailExpecting("a value");
  return Advance(length);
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
  while (!Take(")")) {
    if (!tuple.elements.empty()) Expect(",");
    HloType& element = tuple.elements.emplace_back(Type(depth + 1));
    element.first_leaf = tuple.leaf_count;
    tuple.leaf_count += element.leaf_count;
  }
  return tuple;
}

HloArray HloScanner::Array() {
  HloArray array{.element = Word()};
  Expect("[");
  const std::optional<int> bits = BitsOf(array.element);
  if (!bits) Fail(Cat("unknown element type ", Quoted(array.element)));
  array.element_bits = *bits;
  array.dtype = ParseDType(array.element).value_or(DType::kUnknown);
  while (!Take("]")) {
    if (!array.dimensions.empty()) Expect(",");
    array.is_dynamic |= Take("<=");
    array.dimensions.push_back(Integer());
  }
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
  while (!Take("}")) {
    if (Take("T(")) {
      do {
        array.tile.push_back(Take("*") ? 0 : std::max<int64_t>(1, Integer()));
      } while (Take(","));
      Expect(")");
    } else if (Take("S(")) {
      array.memory_space = Integer();
      Expect(")");
    } else if (Take("E(")) {
      array.element_bits = static_cast<int>(std::clamp<int64_t>(Integer(), 1, 128));
      Expect(")");
    } else {
      // Inner tiles and the rest do not change the size.
      if (AtEnd()) FailExpecting("'}'");
      if (!Take("(")) {
        Advance(1);
        continue;
      }
      while (!Take(")")) {
        if (!Take(",")) Chunk();
      }
    }
  }
}

}  // namespace podsim
