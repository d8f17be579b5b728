// Makes scenarios for every kind of step, valid and invalid alike.
#pragma once

#include "podsim/sim/scenario/fuzzing/draft.h"

namespace podsim {

class ScenarioGenerator {
 public:
  // Throws BadInput for a step or a topology that does not exist.
  explicit ScenarioGenerator(const FuzzOptions& options);

  const FuzzOptions& options() const { return options_; }
  std::string NameOf(int64_t number) const;
  // One line of JSON, which depends only on the options and the number.
  std::string Generate(int64_t number) const { return Write(number, nullptr).first; }
  // The scenario, and the choices that made it.
  std::pair<std::string, std::vector<int>> Write(int64_t number,
                                                 const std::vector<int>* choices) const;

 private:
  FuzzOptions options_;
  std::optional<FixedMachine> machine_;
};

}  // namespace podsim
