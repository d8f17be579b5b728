#include "podsim/sim/scenario/checking/expect.h"

#include <algorithm>
#include <cmath>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/scenario/checking/matcher.h"
#include "podsim/sim/scenario/checking/pattern.h"

namespace podsim {
namespace {

// Two integers compare exactly, and other pairs as doubles.
std::partial_ordering Compare(Json a, Json b) {
  if (!a.is_integer() || !b.is_integer()) return a.AsDouble() <=> b.AsDouble();
  // An integer is unsigned only if it is too large to be signed.
  const bool is_a_signed = a.type() == JsonType::kInt;
  const bool is_b_signed = b.type() == JsonType::kInt;
  if (is_a_signed && is_b_signed) return a.AsInt() <=> b.AsInt();
  if (is_a_signed) return std::partial_ordering::less;
  if (is_b_signed) return std::partial_ordering::greater;
  return a.AsUnsigned() <=> b.AsUnsigned();
}

std::partial_ordering CompareWithBound(Json actual, Json bound) {
  if (actual.is_number()) {
    return bound.is_number() ? Compare(actual, bound) : actual.AsDouble() <=> BoundOf(bound);
  }
  const std::string_view text = actual.is_string() ? actual.AsString() : "";
  if (text == "inf") return std::partial_ordering::greater;
  return text == "-inf" ? std::partial_ordering::less : std::partial_ordering::unordered;
}

// A dtype may be expected by any name that input takes, such as "float32" for "f32".
bool StringsMatch(Json expected, Json actual) {
  if (expected.AsString() == actual.AsString()) return true;
  if (expected.key() != "dtype") return false;
  const std::optional<DType> dtype = ParseDType(expected.AsString());
  return dtype && NameOf(*dtype) == actual.AsString();
}

bool ScalarsMatch(Json expected, Json actual, const Tolerance& tolerance) {
  if (expected.is_integer() && actual.is_integer()) return std::is_eq(Compare(expected, actual));
  if (expected.is_number() && actual.is_number()) {
    return std::abs(expected.AsDouble() - actual.AsDouble()) <=
           tolerance.abs + (tolerance.rel * std::abs(expected.AsDouble()));
  }
  if (expected.type() != actual.type()) return false;
  if (expected.is_string()) return StringsMatch(expected, actual);
  return expected.is_null() || (expected.is_bool() && expected.AsBool() == actual.AsBool());
}

// Empty unless every element matches only what is written the same.
std::optional<std::vector<std::string>> SortedLiterals(Json list) {
  std::vector<std::string> texts;
  for (const Json element : list) {
    if (!element.is_string() && !element.is_integer()) return std::nullopt;
    texts.push_back(JsonText(element));
  }
  std::sort(texts.begin(), texts.end());
  return texts;
}

// Bipartite matching of patterns to elements, by augmenting paths (Kuhn's algorithm). An element
// may match several patterns, so a greedy pairing would miss some matchings that exist.
class Pairing {
 public:
  Pairing(Json expected, Json actual, const Tolerance& tolerance) : partner_(actual.size(), kFree) {
    for (const Json pattern : expected) {
      std::vector<int>& fits = fits_.emplace_back();
      int position = 0;
      for (const Json element : actual) {
        if (Matches(pattern, element, tolerance)) fits.push_back(position);
        ++position;
      }
    }
  }

  bool IsPerfect() {
    for (int pattern = 0; pattern < std::ssize(fits_); ++pattern) {
      std::vector<bool> tried(partner_.size());
      if (!Augment(pattern, tried)) return false;
    }
    return true;
  }

 private:
  static constexpr int kFree = -1;

  // Gives the pattern a free element, or else one whose partner can move to another.
  bool Augment(int pattern, std::vector<bool>& tried) {
    for (const int element : fits_[pattern]) {
      if (partner_[element] != kFree) continue;
      tried[element] = true;
      partner_[element] = pattern;
      return true;
    }
    for (const int element : fits_[pattern]) {
      if (tried[element]) continue;
      tried[element] = true;
      if (!Augment(partner_[element], tried)) continue;
      partner_[element] = pattern;
      return true;
    }
    return false;
  }

  // For each pattern, the elements that it matches.
  std::vector<std::vector<int>> fits_;
  // For each element, its pattern.
  std::vector<int> partner_;
};

bool MatchesInAnyOrder(Json expected, Json actual, const Tolerance& tolerance) {
  if (!actual.is_array() || actual.size() != expected.size()) return false;
  const auto wanted = SortedLiterals(expected);
  const auto found = SortedLiterals(actual);
  if (wanted && found) return wanted == found;
  if (expected.size() > limits::kUnorderedLength) {
    expected.Fail(Cat("a list that holds more than strings and integers has the limit of ",
                      limits::kUnorderedLength, " elements"));
  }
  return Pairing(expected, actual, tolerance).IsPerfect();
}

bool Contains(Json wanted, Json actual, const Tolerance& tolerance) {
  if (actual.is_string()) {
    return wanted.is_string() && actual.AsString().find(wanted.AsString()) != std::string::npos;
  }
  for (const Json element : actual) {
    if (Matches(wanted, element, tolerance)) return true;
  }
  return false;
}

// Whether it is the answer that decides if a key within `top_key` is there, as for an unused
// device.
bool MayComeAndGo(std::string_view top_key, std::string_view key) {
  constexpr auto kMapsOfSomeNodes =
      std::to_array<std::string_view>({"formats", "replicas", "left_out"});
  const bool is_device_or_host = key.starts_with('/');
  return is_device_or_host || std::ranges::count(kMapsOfSomeNodes, top_key) > 0;
}

// Walks an expectation and an answer together. Each Visit returns whether its part matches.
class Comparison {
 public:
  // With `most` 0, it stops at the first mismatch and describes none.
  Comparison(const Tolerance& tolerance, size_t most, std::string_view root = "")
      : tolerance_(tolerance), most_(most), root_(root) {}

  bool Visit(Json expected, Json actual) {
    if (expected.is_object()) return VisitObject(expected, actual);
    if (!expected.is_array() || !actual.is_array()) {
      return ScalarsMatch(expected, actual, tolerance_) || Differ(expected, actual);
    }
    if (expected.size() != actual.size()) return Differ(expected, actual);
    bool all = true;
    size_t position = 0;
    auto found = actual.begin();
    for (const Json wanted : expected) {
      if (!all && !WantsMore()) break;
      all &= VisitChild(wanted, *found, position);
      ++found;
      ++position;
    }
    return all;
  }

  std::vector<Mismatch> mismatches;

 private:
  bool WantsMore() const { return mismatches.size() < most_; }

  bool VisitChild(Json expected, Json actual, std::optional<size_t> position) {
    trail_.emplace_back(actual.key(), position);
    const bool matches = Visit(expected, actual);
    trail_.pop_back();
    return matches;
  }

  bool VisitObject(Json expected, Json actual) {
    if (expected.size() == 0) return actual.is_object() || Differ(expected, actual);
    const MemberIndex index(actual);
    bool all = true;
    for (const Json member : expected) {
      if (!all && !WantsMore()) break;
      if (member.key() == "$all" && actual.size() > 0) {
        all &= VisitEach(member, actual);
      } else if (IsMatcher(member)) {
        all &= MatcherHolds(member, actual, tolerance_) || Differ(member, actual);
      } else if (!actual.is_object()) {
        return Differ(expected, actual);
      } else if (const std::optional<Json> found = index.Find(member.key())) {
        all &= VisitChild(member, *found, std::nullopt);
      } else {
        all = false;
        ReportMissingKey(member, actual);
      }
    }
    return all;
  }

  bool VisitEach(Json expected, Json actual) {
    bool all = true;
    size_t position = 0;
    for (const Json element : actual) {
      if (!all && !WantsMore()) break;
      all &=
          VisitChild(expected, element, actual.is_array() ? std::optional(position) : std::nullopt);
      ++position;
    }
    return all;
  }

  static std::string Show(Json value) {
    constexpr size_t kLongestString = 600;
    constexpr size_t kLongestOther = 160;
    const std::string text = Preview(value, value.is_string() ? kLongestString : kLongestOther);
    return value.is_array() ? Cat(text, " (", Counted(std::ssize(value), "element"), ")") : text;
  }

  bool Differ(Json expected, Json actual) {
    if (WantsMore()) Report(expected, Show(actual));
    return false;
  }

  void ReportMissingKey(Json member, Json actual) {
    constexpr size_t kMostKeysSearched = 5000;
    if (!WantsMore()) return;
    std::vector<std::string_view> keys;
    for (const Json present : actual) {
      if (keys.size() == kMostKeysSearched) break;
      keys.push_back(present.key());
    }
    const bool is_top_level = trail_.empty() && root_.empty();
    trail_.emplace_back(member.key(), std::nullopt);
    if (is_top_level && member.key() == "error") {
      Report(member, Cat("no error, but ", Show(actual)));
    } else {
      const std::string suggestion = DidYouMean(member.key(), keys);
      Report(member, Cat("no such key.", suggestion));
      mismatches.back().is_misspelt =
          is_top_level || (!suggestion.empty() && !MayComeAndGo(trail_[0].first, member.key()));
    }
    trail_.pop_back();
  }

  void Report(Json expected, std::string actual) {
    std::string path(root_);
    for (const auto& [key, position] : trail_) {
      if (position) {
        Append(path, "[", *position, "]");
      } else {
        AppendKeyToPath(path, key);
      }
    }
    const std::string wanted =
        IsMatcher(expected) ? Cat(expected.key(), " ", Show(expected)) : Show(expected);
    mismatches.push_back({expected, path.empty() ? "the answer" : path, wanted, std::move(actual)});
  }

  const Tolerance& tolerance_;
  size_t most_;
  std::string_view root_;
  // The keys and positions that lead from the root to the present value.
  std::vector<std::pair<std::string_view, std::optional<size_t>>> trail_;
};

}  // namespace

MemberIndex::MemberIndex(Json object) : object_(object) {
  constexpr size_t kMostScanned = 16;
  if (!object.is_object() || object.size() <= kMostScanned) return;
  members_.reserve(object.size());
  for (const Json member : object) members_.emplace(ToAbsl(member.key()), member);
}

std::optional<Json> MemberIndex::Find(std::string_view key) const {
  if (members_.empty()) return object_.Find(key);
  const auto found = members_.find(ToAbsl(key));
  return found == members_.end() ? std::nullopt : std::optional(found->second);
}

bool MatcherHolds(Json matcher, Json actual, const Tolerance& tolerance) {
  switch (MatcherOf(matcher)) {
    case MatcherKind::kLt:
      return std::is_lt(CompareWithBound(actual, matcher));
    case MatcherKind::kLe:
      return std::is_lteq(CompareWithBound(actual, matcher));
    case MatcherKind::kGt:
      return std::is_gt(CompareWithBound(actual, matcher));
    case MatcherKind::kGe:
      return std::is_gteq(CompareWithBound(actual, matcher));
    case MatcherKind::kContains:
      return Contains(matcher, actual, tolerance);
    case MatcherKind::kMatches:
      return actual.is_string() && PatternOccursIn(matcher, actual.AsString());
    case MatcherKind::kUnordered:
      return MatchesInAnyOrder(matcher, actual, tolerance);
    case MatcherKind::kAll:
      break;
  }
  for (const Json element : actual) {
    if (!Matches(matcher, element, tolerance)) return false;
  }
  // With no element, nothing would have been checked.
  return actual.size() > 0;
}

bool Matches(Json expected, Json actual, const Tolerance& tolerance) {
  return Comparison(tolerance, 0).Visit(expected, actual);
}

std::vector<Mismatch> FindMismatches(Json expected, Json actual, const Tolerance& tolerance,
                                     size_t most, std::string_view path) {
  Comparison comparison(tolerance, most, path);
  comparison.Visit(expected, actual);
  return std::move(comparison.mismatches);
}

std::optional<Json> FindEmptyPattern(Json expected, Json actual) {
  const MemberIndex index(actual);
  // Beside an element that checks something, {} only holds a place in the list.
  bool has_check = false;
  for (const Json child : expected) has_check |= child.size() > 0;
  const bool may_hold_places = expected.is_array() && has_check;
  auto element = actual.begin();
  for (const Json child : expected) {
    std::optional<Json> found;
    if (expected.is_object()) {
      found = index.Find(child.key());
    } else if (element != actual.end()) {
      found = *element;
      ++element;
    }
    if (!found || found->size() == 0) continue;
    const bool is_empty_pattern = child.is_object() && child.size() == 0;
    if (is_empty_pattern && !may_hold_places) return child;
    if (child.size() == 0) continue;
    if (const std::optional<Json> within = FindEmptyPattern(child, *found)) return within;
  }
  return std::nullopt;
}

}  // namespace podsim
