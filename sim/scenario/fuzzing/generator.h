// Makes scenarios for every kind of step, valid and invalid alike.
#pragma once

#include <functional>

#include "podsim/sim/scenario/fuzzing/draft.h"

namespace podsim {

struct Drafter;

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

  // Stops making each kind of scenario of which `is_compared` holds for none of a sample, and
  // returns the names of those kinds. It keeps them all if none would be left.
  std::vector<std::string> DropUnanswered(
      const std::function<bool(const std::string&)>& is_compared);

 private:
  Draft Drafted(const Drafter& drafter, uint64_t seed, int64_t turn,
                const std::vector<int>* choices) const;
  FuzzOptions options_;
  std::optional<FixedMachine> machine_;
  // They take turns. One that has more to cover stands here several times in a row.
  std::vector<const Drafter*> turns_;
};

}  // namespace podsim
