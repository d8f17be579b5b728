// Patterns are matched by PCRE2, in its ECMAScript dialect.
//
// A backtracking search can take exponential time. PCRE2's own limit starts again at each position
// of the text, and does not count a scan that never backtracks. So a callout before each item of
// the pattern counts the work of the whole search: one step, and one for each byte moved over.
#include "podsim/sim/scenario/checking/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <string>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

template <typename T>
using PcreOwner = std::unique_ptr<T, void (*)(T*)>;

struct SearchBudget {
  int64_t steps_left = 0;
  int64_t position = 0;
};

int SpendSearchBudget(pcre2_callout_block* item, void* data) {
  SearchBudget& budget = *static_cast<SearchBudget*>(data);
  const auto position = static_cast<int64_t>(item->current_position);
  budget.steps_left -= 1 + std::abs(position - budget.position);
  budget.position = position;
  return budget.steps_left < 0 ? PCRE2_ERROR_MATCHLIMIT : 0;
}

std::string PcreMessage(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

PcreOwner<pcre2_code> CompilePattern(Json pattern) {
  const std::string_view source = pattern.AsString();
  if (source.size() > limits::kPatternLength)
    pattern.Fail(Cat("the pattern is longer than the limit of ", limits::kPatternLength));
  constexpr uint32_t kEcmaScript = PCRE2_ALT_BSUX | PCRE2_ALLOW_EMPTY_CLASS | PCRE2_DOLLAR_ENDONLY |
                                   PCRE2_MATCH_UNSET_BACKREF | PCRE2_UTF;
  int error = 0;
  PCRE2_SIZE offset = 0;
  PcreOwner<pcre2_code> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                    kEcmaScript | PCRE2_AUTO_CALLOUT, &error, &offset, nullptr),
      pcre2_code_free);
  if (code == nullptr)
    pattern.Fail(Cat("not a regular expression: ", PcreMessage(error), ", at byte ", offset));
  return code;
}

}  // namespace

bool PatternOccursIn(Json pattern, std::string_view text) {
  // `$all` asks for one pattern many times over, and compiling it is the slow part.
  thread_local std::string last_source;
  thread_local PcreOwner<pcre2_code> last_code(nullptr, pcre2_code_free);
  if (last_code == nullptr || last_source != pattern.AsString()) {
    last_code = CompilePattern(pattern);
    last_source = pattern.AsString();
  }

  const PcreOwner<pcre2_match_data> match(pcre2_match_data_create(1, nullptr),
                                          pcre2_match_data_free);
  const PcreOwner<pcre2_match_context> context(pcre2_match_context_create(nullptr),
                                               pcre2_match_context_free);
  if (match == nullptr || context == nullptr) throw std::bad_alloc();
  constexpr int64_t kStepsPerByte = 64;
  constexpr uint32_t kHeapKibibytes = 256 << 10;
  SearchBudget budget{.steps_left = limits::kPatternSteps + (kStepsPerByte * std::ssize(text))};
  pcre2_set_callout(context.get(), SpendSearchBudget, &budget);
  pcre2_set_match_limit(context.get(), UINT32_MAX);
  pcre2_set_heap_limit(context.get(), kHeapKibibytes);

  const int outcome = pcre2_match(last_code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()),
                                  text.size(), 0, 0, match.get(), context.get());
  if (outcome >= 0) return true;
  if (outcome == PCRE2_ERROR_NOMATCH) return false;
  pattern.Fail(Cat("the search of ", Counted(std::ssize(text), "byte"), " was given up: ",
                   PcreMessage(outcome), ". Anchor the pattern with ^, or repeat less in it."));
}

}  // namespace podsim
