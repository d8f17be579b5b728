// Puts generated scenarios to a backend, and shrinks those that differ.
#pragma once

#include "podsim/sim/scenario/fuzzing/generator.h"
#include "podsim/sim/scenario/validation/validation.h"

namespace podsim {

class Fuzzer {
 public:
  Fuzzer(const ScenarioGenerator& generator, Respondent& backend, ValidationRules rules)
      : generator_(generator), backend_(backend), rules_(std::move(rules)) {
    // A place in the generated text would lead nowhere.
    rules_.locates_failures = false;
  }

  ScenarioResult Try(int64_t number) { return Judge(generator_.Generate(number)); }
  // For ScenarioGenerator::DropUnanswered. Once the backend has timed out, it holds for all.
  bool IsCompared(const std::string& scenario);
  // `result` is what Try gave.
  Finding Shrink(int64_t number, const ScenarioResult& result);

 private:
  std::string ShrinkChoices(int64_t number,
                            const std::function<bool(const std::string&)>& still_fails) const;
  ScenarioResult Judge(const std::string& scenario);

  const ScenarioGenerator& generator_;
  Respondent& backend_;
  ValidationRules rules_;
  TopologyCache topologies_;
  bool has_timed_out_ = false;
};

}  // namespace podsim
