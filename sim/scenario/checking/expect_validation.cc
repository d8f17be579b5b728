// The functions of expect.h that read an expectation alone, with no answer to match it against.

#include <vector>

#include "absl/strings/numbers.h"

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/scenario/checking/expect.h"
#include "podsim/sim/scenario/checking/matcher.h"
#include "podsim/sim/scenario/checking/measure.h"
#include "podsim/sim/scenario/checking/pattern.h"

namespace podsim {
namespace {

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
    case MatcherKind::kLt:
    case MatcherKind::kLe:
    case MatcherKind::kGt:
    case MatcherKind::kGe:
      ValidateBound(matcher, measure);
      break;
    case MatcherKind::kMatches:
      // Throws if the pattern is malformed.
      PatternOccursIn(matcher, "");
      [[fallthrough]];
    case MatcherKind::kContains:
      if (is_empty_text) matcher.Fail("every text has the empty one in it, so this checks nothing");
      break;
    case MatcherKind::kUnordered:
      // Throws unless it is a list.
      matcher.Elements();
      break;
    case MatcherKind::kAll:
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

}  // namespace podsim
