#include "podsim/sim/scenario/checking/unmeetable_checks.h"

#include <optional>
#include <set>
#include <string_view>

#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/scenario/checking/references.h"

namespace podsim {
namespace {

std::string DescribeAbsentKey(Json member) {
  return Cat("the answer has nothing for ", member.Path(), ". Correct that key, or remove it");
}

// Empty if `written` has no reference.
std::string DescribeLostReference(Json written) {
  if (!HasReference(written)) return "";
  return Cat(written.Path(), " has a reference, which a figure would replace. Change it by hand");
}

// A matcher's patterns stand for no one element, so their keys may be anywhere in `actual`.
std::string DescribeKeyFoundNowhere(Json matcher, Json actual) {
  std::set<std::string_view> keys;
  VisitJson(actual, [&](Json value) { keys.insert(value.key()); });
  std::string problem;
  VisitJson(matcher, [&](Json value) {
    const bool is_key = !value.key().empty() && !IsMatcher(value);
    if (problem.empty() && is_key && !keys.contains(value.key()))
      problem = DescribeAbsentKey(value);
  });
  return problem;
}

std::string DescribeUnmeetableMember(Json written, Json expected, Json actual,
                                     const Tolerance& tolerance) {
  const MemberIndex index(actual);
  auto resolved = expected.begin();
  for (const Json member : written) {
    std::string problem;
    if (!IsMatcher(member)) {
      const std::optional<Json> found = index.Find(member.key());
      problem = found ? DescribeUnmeetableCheck(member, *resolved, *found, tolerance)
                      : DescribeAbsentKey(member);
    } else if (!MatcherHolds(*resolved, actual, tolerance)) {
      // The whole object may be replaced, with the matchers that hold.
      problem = DescribeLostReference(written);
      if (problem.empty()) problem = DescribeKeyFoundNowhere(member, actual);
    }
    if (!problem.empty()) return problem;
    ++resolved;
  }
  return "";
}

std::string DescribeUnmeetableElement(Json written, Json expected, Json actual,
                                      const Tolerance& tolerance) {
  auto resolved = expected.begin();
  auto found = actual.begin();
  for (const Json element : written) {
    std::string problem;
    if (found == actual.end()) {
      problem = DescribeLostReference(element);
    } else {
      problem = DescribeUnmeetableCheck(element, *resolved, *found, tolerance);
      ++found;
    }
    if (!problem.empty()) return problem;
    ++resolved;
  }
  return "";
}

}  // namespace

std::string DescribeUnmeetableCheck(Json written, Json expected, Json actual,
                                    const Tolerance& tolerance) {
  if (Matches(expected, actual, tolerance)) return "";
  // A null, such as the tile of an idle device, is an answer that can be written.
  if (IsReference(written) || actual.is_null()) return DescribeLostReference(written);
  if (written.is_object()) return DescribeUnmeetableMember(written, expected, actual, tolerance);
  if (written.is_array() && actual.is_array())
    return DescribeUnmeetableElement(written, expected, actual, tolerance);
  return DescribeLostReference(written);
}

}  // namespace podsim
