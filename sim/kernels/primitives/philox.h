// Philox4x32-10, the counter-based generator of Salmon and others (SC 2011). Each value of a
// 128-bit counter gives a block of four random words.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace podsim {

class Philox {
 public:
  static constexpr size_t kBlockWords = 4;

  Philox(uint64_t key, uint64_t counter_low, uint64_t counter_high)
      : key_(key), low_(counter_low), high_(counter_high) {}

  // A generator that starts that many blocks after this one's next block.
  Philox Skipped(uint64_t blocks) const;
  uint32_t Word();
  // Two words, the low one first.
  uint64_t DoubleWord();

 private:
  void FillBlock();

  uint64_t key_;
  uint64_t low_;
  uint64_t high_;
  std::array<uint32_t, kBlockWords> block_{};
  size_t used_ = kBlockWords;
};

}  // namespace podsim
