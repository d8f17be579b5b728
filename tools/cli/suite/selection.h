// Which scenarios a command takes.
#pragma once

#include <string>
#include <vector>

#include "podsim/sim/scenario/scenario.h"

namespace podsim {

struct Selection {
  bool Takes(const Scenario& scenario) const;
  bool TakesAll() const { return filters.empty() && excluded.empty() && names.empty(); }
  // Throws BadInput, which says that nothing was found.
  [[noreturn]] void FailAsEmpty() const;

  std::vector<std::string> paths;
  std::vector<std::string> filters;
  std::vector<std::string> excluded;
  std::vector<std::string> names;
};

// The filters and names that no scenario has had so far. A misspelt one would run less in silence.
class UnmatchedSelectors {
 public:
  explicit UnmatchedSelectors(const Selection& selection)
      : filters_(selection.filters), names_(selection.names) {}
  void Note(const Scenario& scenario);
  // Throws BadInput if any is left, and only the first time.
  void Check();

 private:
  std::vector<std::string> filters_;
  std::vector<std::string> names_;
};

}  // namespace podsim
