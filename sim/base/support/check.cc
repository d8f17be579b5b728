#include "podsim/sim/base/support/check.h"

#include <stdexcept>

namespace podsim {

void InvariantBroken(const char* condition, const char* file, int line) {
  throw std::logic_error(Cat("a fault in podsim itself: ", condition, " at ", file, ":", line));
}

absl::Status RefusalOf(Reason reason, std::initializer_list<TextPiece> pieces) {
  return Refusal(reason, CatPieces(pieces));
}

}  // namespace podsim
