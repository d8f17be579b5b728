// Early returns for statuses, and invariants that hold in every build type.
#pragma once

#include <initializer_list>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/text.h"

#define PODSIM_RETURN_IF_ERROR(expression)                                  \
  do {                                                                      \
    if (absl::Status failure = (expression); !failure.ok()) return failure; \
  } while (false)

#define PODSIM_PASTE_NOW(a, b) a##b
#define PODSIM_PASTE(a, b) PODSIM_PASTE_NOW(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define PODSIM_ASSIGN_OR_RETURN(target, ...)                                                  \
  auto PODSIM_PASTE(result_, __LINE__) = (__VA_ARGS__);                                       \
  if (!PODSIM_PASTE(result_, __LINE__).ok()) return PODSIM_PASTE(result_, __LINE__).status(); \
  target = *std::move(PODSIM_PASTE(result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

#define PODSIM_CHECK(condition) \
  ((condition) ? void() : ::podsim::InvariantBroken(#condition, __FILE__, __LINE__))

namespace podsim {

// Throws std::logic_error.
[[noreturn]] void InvariantBroken(const char* condition, const char* file, int line);

[[gnu::cold]] absl::Status RefusalOf(Reason reason, std::initializer_list<TextPiece> pieces);

// A refusal whose message is the pieces, joined.
template <typename... Pieces>
absl::Status Refuse(Reason reason, const Pieces&... pieces) {
  return RefusalOf(reason, {pieces...});
}

}  // namespace podsim
