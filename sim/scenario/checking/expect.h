// Matches a step's "expect" against its answer.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"

#include "podsim/sim/base/json/json.h"

namespace podsim {

struct Tolerance {
  double rel = 1e-5;
  double abs = 1e-6;
};

struct Mismatch {
  Json expected;
  // Within the answer.
  std::string path;
  std::string wanted;
  std::string actual;
  // Whether the answer lacks the key, and either has one like it or lacks it at its top level.
  bool is_misspelt = false;
};

// Throws BadInput for an unknown or malformed matcher anywhere within, and for a bound whose unit
// is of another kind than its key's.
void ValidateExpectation(Json expected);
// The values that hold a run's times from above: $lt, $le, and exact figures.
std::vector<Json> UpperBoundsOnTime(Json expected);

// The first `most`, for an expectation that is valid. `path` leads to `actual` in its answer.
std::vector<Mismatch> FindMismatches(Json expected, Json actual, const Tolerance& tolerance,
                                     size_t most, std::string_view path = "");

// The first {} within `expected` that matches an object with members, and so checks none of them.
std::optional<Json> FindEmptyPattern(Json expected, Json actual);

bool Matches(Json expected, Json actual, const Tolerance& tolerance);

inline bool IsMatcher(Json member) { return member.key().starts_with('$'); }
// Whether it is $lt, $le, $gt or $ge.
inline bool IsBound(Json member) {
  return member.key().starts_with("$l") || member.key().starts_with("$g");
}
// For one member, such as "$lt": 5.
bool MatcherHolds(Json matcher, Json actual, const Tolerance& tolerance);

// Finds members in constant time, however many there are.
class MemberIndex {
 public:
  explicit MemberIndex(Json object);
  std::optional<Json> Find(std::string_view key) const;

 private:
  Json object_;
  absl::flat_hash_map<absl::string_view, Json> members_;
};

}  // namespace podsim
