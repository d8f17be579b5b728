// Seeded randomness that gives the same bits on every platform.
#pragma once

#include <cstdint>
#include <string_view>

namespace podsim {

// Mixes `value` into `state`, with SplitMix64's finaliser.
constexpr uint64_t Mix(uint64_t state, uint64_t value) {
  uint64_t z = (state * 0xff51afd7ed558ccd) + value + 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

constexpr uint64_t Mix(uint64_t state, std::string_view text) {
  for (const char c : text) state = Mix(state, static_cast<unsigned char>(c));
  return state;
}

// The top 53 bits as a number in [0, 1).
constexpr double ToUnitInterval(uint64_t bits) { return static_cast<double>(bits >> 11) * 0x1p-53; }

// Each component names its own stream, so that drawing from one never shifts another.
class RandomStream {
 public:
  RandomStream(uint64_t seed, std::string_view name) : key_(Mix(seed, name)) {}

  uint64_t Next() {
    const uint64_t bits = Mix(key_, drawn_);
    ++drawn_;
    return bits;
  }
  // In [0, bound), for a positive bound.
  uint64_t Below(uint64_t bound) { return Next() % bound; }
  double Uniform() { return ToUnitInterval(Next()); }

 private:
  uint64_t key_;
  uint64_t drawn_ = 0;
};

}  // namespace podsim
