// The only user of <regex>, which is slow to compile.
#include "podsim/sim/scenario/internal/pattern.h"

#include <regex>

#include "podsim/sim/base/internal/text.h"
#include "podsim/sim/base/limits.h"

namespace podsim {

bool PatternOccursIn(Json pattern, std::string_view text) {
#ifdef __GLIBCXX__
  // Its default matcher takes exponential time, and recurses once for each character.
  constexpr auto kSyntax = std::regex::ECMAScript | std::regex_constants::__polynomial;
#else
  constexpr auto kSyntax = std::regex::ECMAScript;
#endif
  const std::string_view source = pattern.AsString();
  if (source.size() > limits::kPatternLength) {
    pattern.Fail(Cat("the pattern is longer than the limit of ", limits::kPatternLength));
  }
  try {
    // `$all` asks for one pattern many times over, and compiling it is the slow part.
    thread_local std::pair<std::string, std::regex> last = {"", std::regex("")};
    if (last.first != source)
      last = {std::string(source), std::regex(std::string(source), kSyntax)};
    return std::regex_search(text.begin(), text.end(), last.second);
  } catch (const std::regex_error& error) {
    pattern.Fail(Cat("not a regular expression without back-references: ", error.what()));
  }
}

}  // namespace podsim
