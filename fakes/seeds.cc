#include "podsim/fakes/seeds.h"

#include <cstdlib>
#include <numeric>

#include "absl/strings/numbers.h"

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

std::optional<uint64_t> NumberIn(const char* variable) {
  const char* text = std::getenv(variable);
  if (text == nullptr || *text == '\0') return std::nullopt;
  uint64_t number = 0;
  if (!absl::SimpleAtoi(text, &number))
    throw BadInput(Cat(variable, " must be a whole number, but is ", Quoted(text)));
  return number;
}

}  // namespace

std::optional<uint64_t> ReplayedSeed() { return NumberIn("PODSIM_SEED"); }

std::vector<uint64_t> SeedsToTry(int count) {
  constexpr uint64_t kMostSeeds = 100'000'000;
  if (const std::optional<uint64_t> seed = ReplayedSeed()) return {*seed};
  const uint64_t wanted = NumberIn("PODSIM_SEEDS").value_or(count);
  if (wanted < 1 || wanted > kMostSeeds)
    throw BadInput(Cat("a sweep takes from 1 to ", kMostSeeds, " seeds"));
  std::vector<uint64_t> seeds(wanted);
  std::iota(seeds.begin(), seeds.end(), 0);
  return seeds;
}

std::string ReplayHint(uint64_t seed) { return Cat("replay with PODSIM_SEED=", seed); }

}  // namespace podsim
