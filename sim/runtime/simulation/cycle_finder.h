#pragma once

#include <cstdint>
#include <optional>
#include <utility>

namespace podsim {

// Brent's way to find that a sequence of states has become periodic: keep one earlier state, and
// replace it after 1, 2, 4... more have passed.
template <typename State>
class CycleFinder {
 public:
  // The one to compare a new state with.
  const std::optional<State>& kept() const { return kept_; }

  // For a state that did not match.
  void Pass(State state) {
    if (kept_ && ++passed_ < patience_) return;
    patience_ = kept_ ? 2 * patience_ : 1;
    passed_ = 0;
    kept_ = std::move(state);
  }

  void Reset() { kept_.reset(); }

 private:
  std::optional<State> kept_;
  int64_t passed_ = 0;
  int64_t patience_ = 1;
};

}  // namespace podsim
