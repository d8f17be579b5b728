// Cuts a failing scenario down, for as long as it fails in the same way.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "podsim/sim/base/json/json.h"
#include "podsim/sim/scenario/scenario.h"

namespace podsim {

// Tries no text twice, and at most `budget` in all. Bad input does not fail in the same way.
class Trials {
 public:
  Trials(int budget, std::function<bool(const std::string&)> still_fails)
      : left_(budget), still_fails_(std::move(still_fails)) {}

  bool StillFails(const std::string& scenario);
  bool is_spent() const { return left_ == 0; }

 private:
  int left_;
  std::function<bool(const std::string&)> still_fails_;
  std::set<uint64_t> tried_;
};

struct ShrinkOptions {
  bool keeps_topology = false;
};

// Both are one line of JSON, whose paths are absolute.
std::string ShrinkScenario(std::string scenario, Trials& trials, const ShrinkOptions& options = {});

// Each gives a smaller scenario, or "" where it turns out not to apply.
using Cuts = std::vector<std::function<std::string()>>;
Cuts NodeCuts(Json scenario);
Cuts DeviceCuts(Json scenario);
Cuts DimensionCuts(Json scenario);

// The stretches [begin, end) of a list to try without: halves first, and single elements last.
std::vector<std::pair<size_t, size_t>> Stretches(size_t count);
// The positive numbers to try in place of a count or a size.
std::set<int64_t> SmallerCounts(int64_t count);
// A topology argument as JSON that needs no file.
std::string StandAloneTopology(const std::string& argument);

}  // namespace podsim
