#include "podsim/sim/kernels/primitives/philox.h"

namespace podsim {
namespace {

uint32_t LowWord(uint64_t bits) { return static_cast<uint32_t>(bits); }
uint32_t HighWord(uint64_t bits) { return static_cast<uint32_t>(bits >> 32); }

}  // namespace

Philox Philox::Skipped(uint64_t blocks) const {
  const uint64_t low = low_ + blocks;
  return {key_, low, high_ + (low < blocks ? 1 : 0)};
}

void Philox::FillBlock() {
  constexpr int kRounds = 10;
  constexpr std::array<uint64_t, 2> kMultipliers = {0xD2511F53, 0xCD9E8D57};
  constexpr std::array<uint32_t, 2> kKeySteps = {0x9E3779B9, 0xBB67AE85};
  std::array<uint32_t, 2> key = {LowWord(key_), HighWord(key_)};
  std::array<uint32_t, kBlockWords> words = {LowWord(low_), HighWord(low_), LowWord(high_),
                                             HighWord(high_)};
  for (int round = 0; round < kRounds; ++round) {
    const uint64_t first = kMultipliers[0] * words[0];
    const uint64_t second = kMultipliers[1] * words[2];
    words = {HighWord(second) ^ words[1] ^ key[0], LowWord(second),
             HighWord(first) ^ words[3] ^ key[1], LowWord(first)};
    key = {key[0] + kKeySteps[0], key[1] + kKeySteps[1]};
  }
  *this = Skipped(1);
  block_ = words;
  used_ = 0;
}

uint32_t Philox::Word() {
  if (used_ == kBlockWords) FillBlock();
  ++used_;
  return block_[used_ - 1];
}

uint64_t Philox::DoubleWord() {
  const uint64_t low = Word();
  const uint64_t high = Word();
  return low | (high << 32);
}

}  // namespace podsim
