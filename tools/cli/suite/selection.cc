#include "podsim/tools/cli/suite/selection.h"

#include <algorithm>

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/scenario/validation/known_differences.h"

namespace podsim {
namespace {

bool HasText(const Scenario& scenario, const std::string& filter) {
  const auto in_tags = [&](const auto& holds) {
    return std::ranges::any_of(scenario.tags(), holds);
  };
  const auto has = [&](const std::string& text) {
    return text.find(filter) != std::string::npos || NameMatches(filter, text);
  };
  if (filter.starts_with("tag:") &&
      in_tags([&](const std::string& tag) { return NameMatches(filter.substr(4), tag); }))
    return true;
  return has(scenario.name()) || in_tags(has);
}

}  // namespace

bool Selection::Takes(const Scenario& scenario) const {
  const auto has = [&](const std::string& filter) { return HasText(scenario, filter); };
  return (names.empty() || std::ranges::count(names, scenario.name()) > 0) &&
         (filters.empty() || std::ranges::any_of(filters, has)) &&
         std::ranges::none_of(excluded, has);
}

void UnmatchedSelectors::Note(const Scenario& scenario) {
  std::erase(names_, scenario.name());
  std::erase_if(filters_, [&](const std::string& filter) { return HasText(scenario, filter); });
}

void UnmatchedSelectors::Check() {
  std::vector<std::string> unmatched;
  for (const std::string& name : names_) unmatched.push_back(Cat("--case ", Quoted(name)));
  for (const std::string& filter : filters_) unmatched.push_back(Cat("--filter ", Quoted(filter)));
  names_.clear();
  filters_.clear();
  if (!unmatched.empty()) throw BadInput(Cat("found no scenario for ", ListSome(unmatched)));
}

void Selection::FailAsEmpty() const {
  std::vector<std::string> wanted;
  for (const auto* list : {&filters, &names}) {
    for (const std::string& text : *list) wanted.push_back(Quoted(text));
  }
  throw BadInput(Cat("found no scenario in ", Join(paths), wanted.empty() ? "" : " that matches ",
                     Join(wanted), excluded.empty() ? "" : ", less those excluded"));
}

}  // namespace podsim
