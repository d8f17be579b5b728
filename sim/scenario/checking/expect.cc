#include "podsim/sim/scenario/checking/expect.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/scenario/checking/measure.h"
#include "podsim/sim/scenario/checking/pattern.h"

namespace podsim {
namespace {

enum class Matcher : uint8_t { kLt, kLe, kGt, kGe, kContains, kMatches, kUnordered, kAll };
constexpr std::array<std::string_view, 8> kMatcherNames = {
    "$lt", "$le", "$gt", "$ge", "$contains", "$matches", "$unordered", "$all"};

Matcher MatcherOf(Json member) {
  const auto* found = std::find(kMatcherNames.begin(), kMatcherNames.end(), member.key());
  if (found == kMatcherNames.end()) {
    member.Fail(Unknown("matcher", member.key(), {kMatcherNames.begin(), kMatcherNames.end()}));
  }
  return static_cast<Matcher>(found - kMatcherNames.begin());
}

// Two integers compare exactly, and other pairs as doubles.
std::partial_ordering Compare(Json a, Json b) {
  if (!a.is_integer() || !b.is_integer()) return a.AsDouble() <=> b.AsDouble();
  if (a.type() != b.type()) return a.type() <=> b.type();
  return a.type() == JsonType::kInt ? a.AsInt() <=> b.AsInt() : a.AsUnsigned() <=> b.AsUnsigned();
}

double BoundOf(Json bound, std::optional<QuantityKind> kind = std::nullopt) {
  if (!bound.is_string()) return bound.AsDouble();
  const absl::StatusOr<double> quantity = ParseQuantity(bound.AsString(), kind);
  if (!quantity.ok()) bound.Fail(ToStd(quantity.status().message()));
  return *quantity;
}

std::partial_ordering CompareWithBound(Json actual, Json bound) {
  if (actual.is_number()) {
    return bound.is_number() ? Compare(actual, bound) : actual.AsDouble() <=> BoundOf(bound);
  }
  const std::string_view text = actual.is_string() ? actual.AsString() : "";
  if (text == "inf") return std::partial_ordering::greater;
  return text == "-inf" ? std::partial_ordering::less : std::partial_ordering::unordered;
}

bool ScalarsMatch(Json expected, Json actual, const Tolerance& tolerance) {
  if (expected.is_integer() && actual.is_integer()) return std::is_eq(Compare(expected, actual));
  if (expected.is_number() && actual.is_number()) {
    return std::abs(expected.AsDouble() - actual.AsDouble()) <=
           tolerance.abs + (tolerance.rel * std::abs(expected.AsDouble()));
  }
  if (expected.type() != actual.type()) return false;
  if (expected.is_string()) return expected.AsString() == actual.AsString();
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

// An element may match several, so a greedy pairing would miss some that exist.
class Pairing {
 public:
  Pairing(Json expected, Json actual, const Tolerance& tolerance) : partner_(actual.size(), -1) {
    for (const Json wanted : expected) {
      std::vector<int>& fits = fits_.emplace_back();
      int position = 0;
      for (const Json element : actual) {
        if (Matches(wanted, element, tolerance)) fits.push_back(position);
        ++position;
      }
    }
  }

  bool IsPerfect() {
    for (int wanted = 0; wanted < std::ssize(fits_); ++wanted) {
      std::vector<bool> tried(partner_.size());
      if (!Pair(wanted, tried)) return false;
    }
    return true;
  }

 private:
  bool Pair(int wanted, std::vector<bool>& tried) {
    for (const bool displace : {false, true}) {
      for (const int element : fits_[wanted]) {
        if (displace ? tried[element] : partner_[element] >= 0) continue;
        tried[element] = true;
        if (displace && !Pair(partner_[element], tried)) continue;
        partner_[element] = wanted;
        return true;
      }
    }
    return false;
  }

  std::vector<std::vector<int>> fits_;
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

class Comparison {
 public:
  // With `most` 0, it stops at the first mismatch and describes none.
  Comparison(const Tolerance& tolerance, size_t most) : tolerance_(tolerance), most_(most) {}

  bool Visit(Json expected, Json actual) {
    if (expected.is_object()) return VisitObject(expected, actual);
    if (!expected.is_array() || !actual.is_array()) {
      return ScalarsMatch(expected, actual, tolerance_) || Differ(expected, actual);
    }
    if (expected.size() != actual.size()) return Differ(expected, actual);
    bool all = true;
    size_t position = 0;
    for (auto wanted = expected.begin(), found = actual.begin();
         wanted != expected.end() && (all || WantsMore()); ++wanted, ++found) {
      all &= VisitChild(*wanted, *found, position++);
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
        Lack(member, actual);
      }
    }
    return all;
  }

  bool VisitEach(Json expected, Json actual) {
    bool all = true;
    size_t position = 0;
    for (const Json element : actual) {
      if (!all && !WantsMore()) break;
      all &= VisitChild(expected, element,
                        actual.is_array() ? std::optional(position++) : std::nullopt);
    }
    return all;
  }

  static std::string Show(Json value) {
    const std::string text = Preview(value, value.is_string() ? 600 : 160);
    return value.is_array() ? Cat(text, " (", Counted(std::ssize(value), "element"), ")") : text;
  }

  bool Differ(Json expected, Json actual) {
    if (WantsMore()) Report(expected, Show(actual));
    return false;
  }

  void Lack(Json member, Json actual) {
    if (!WantsMore()) return;
    std::vector<std::string_view> keys;
    for (auto key = actual.begin(); key != actual.end() && keys.size() < 5000; ++key) {
      keys.push_back((*key).key());
    }
    trail_.emplace_back(member.key(), std::nullopt);
    Report(member, member.key() == "error" && trail_.size() == 1
                       ? Cat("no error, but ", Show(actual))
                       : Cat("no such key.", DidYouMean(member.key(), keys)));
    trail_.pop_back();
  }

  void Report(Json expected, std::string actual) {
    std::string path;
    for (const auto& [key, position] : trail_) {
      position ? Append(path, "[", *position, "]") : AppendKeyToPath(path, key);
    }
    mismatches.push_back(
        {expected, path.empty() ? "the answer" : path,
         IsMatcher(expected) ? Cat(expected.key(), " ", Show(expected)) : Show(expected),
         std::move(actual)});
  }

  const Tolerance& tolerance_;
  size_t most_;
  std::vector<std::pair<std::string_view, std::optional<size_t>>> trail_;
};

void ValidateBound(Json bound, Measure measure) {
  switch (measure) {
    case Measure::kTime:
      BoundOf(bound, QuantityKind::kTime);
      return;
    case Measure::kBytes:
      BoundOf(bound, QuantityKind::kBytes);
      return;
    case Measure::kBandwidth:
      BoundOf(bound, QuantityKind::kBandwidth);
      return;
    case Measure::kOpen:
    case Measure::kPlain:
    case Measure::kPercent:
      BoundOf(bound);
      double number = 0;
      if (bound.is_string() && !absl::SimpleAtod(ToAbsl(bound.AsString()), &number))
        bound.FailExpecting("a plain number, since this is no time, size or bandwidth");
  }
}

void ValidateMatcher(Json matcher, Measure measure) {
  const bool is_empty_text = matcher.is_string() && matcher.AsString().empty();
  switch (MatcherOf(matcher)) {
    case Matcher::kLt:
    case Matcher::kLe:
    case Matcher::kGt:
    case Matcher::kGe:
      ValidateBound(matcher, measure);
      break;
    case Matcher::kMatches:
      PatternOccursIn(matcher, "");
      [[fallthrough]];
    case Matcher::kContains:
      if (is_empty_text) matcher.Fail("every text has the empty one in it, so this checks nothing");
      break;
    case Matcher::kUnordered:
      matcher.Elements();
      break;
    case Matcher::kAll:
      break;
  }
}

void ValidateWithin(Json expected, Measure measure) {
  for (const Json child : expected.is_object() ? UniqueMembers(expected) : expected) {
    if (IsMatcher(child)) ValidateMatcher(child, measure);
    ValidateWithin(child, MeasureUnder(measure, child.key()));
  }
}

void CollectUpperBounds(Json expected, Measure measure, std::vector<Json>& bounds) {
  const bool is_lower_bound = expected.key() == "$gt" || expected.key() == "$ge";
  if (is_lower_bound) return;
  if (measure == Measure::kTime && (expected.is_number() || expected.is_string()))
    bounds.push_back(expected);
  for (const Json child : expected)
    CollectUpperBounds(child, MeasureUnder(measure, child.key()), bounds);
}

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

void ValidateExpectation(Json expected) { ValidateWithin(expected, Measure::kOpen); }

std::vector<Json> UpperBoundsOnTime(Json expected) {
  std::vector<Json> bounds;
  for (const Json member : expected) {
    // A collective's own time does not depend on the kernels around it.
    if (member.key() == "collectives") continue;
    CollectUpperBounds(member, MeasureUnder(Measure::kOpen, member.key()), bounds);
  }
  return bounds;
}

bool MatcherHolds(Json matcher, Json actual, const Tolerance& tolerance) {
  switch (MatcherOf(matcher)) {
    case Matcher::kLt:
      return std::is_lt(CompareWithBound(actual, matcher));
    case Matcher::kLe:
      return std::is_lteq(CompareWithBound(actual, matcher));
    case Matcher::kGt:
      return std::is_gt(CompareWithBound(actual, matcher));
    case Matcher::kGe:
      return std::is_gteq(CompareWithBound(actual, matcher));
    case Matcher::kContains:
      return Contains(matcher, actual, tolerance);
    case Matcher::kMatches:
      return actual.is_string() && PatternOccursIn(matcher, actual.AsString());
    case Matcher::kUnordered:
      return MatchesInAnyOrder(matcher, actual, tolerance);
    case Matcher::kAll:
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
                                     size_t most) {
  Comparison comparison(tolerance, most);
  comparison.Visit(expected, actual);
  return std::move(comparison.mismatches);
}

}  // namespace podsim
