// The strings lie end to end in one buffer. An open-addressed table with linear probing, which is
// kept at most half full, finds a string's id by its hash.

#include "podsim/sim/base/string_pool.h"

#include <bit>

#include "absl/hash/hash.h"

#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

uint32_t HashOf(std::string_view text) {
  return static_cast<uint32_t>(absl::Hash<absl::string_view>()(ToAbsl(text)));
}

}  // namespace

size_t StringPool::Probe(std::string_view text, uint32_t hash) const {
  const size_t mask = slots_.size() - 1;
  size_t at = hash & mask;
  while (slots_[at].id >= 0) {
    const bool is_match = slots_[at].hash == hash && (*this)[slots_[at].id] == text;
    if (is_match) break;
    at = (at + 1) & mask;
  }
  return at;
}

void StringPool::Reserve(size_t count) {
  if (2 * count <= slots_.size()) return;
  std::vector<Slot> grown(std::bit_ceil(2 * count));
  const size_t mask = grown.size() - 1;
  for (const Slot& slot : slots_) {
    if (slot.id < 0) continue;
    size_t at = slot.hash & mask;
    while (grown[at].id >= 0) at = (at + 1) & mask;
    grown[at] = slot;
  }
  slots_.swap(grown);
}

int StringPool::Intern(std::string_view text) {
  const uint32_t hash = HashOf(text);
  Slot& slot = slots_[Probe(text, hash)];
  if (slot.id >= 0) return slot.id;
  const int id = size();
  slot = {hash, id};
  bytes_ += text;
  starts_.push_back(bytes_.size());
  Reserve(size());
  return id;
}

std::optional<int> StringPool::Find(std::string_view text) const {
  const int id = slots_[Probe(text, HashOf(text))].id;
  return id < 0 ? std::nullopt : std::optional(id);
}

}  // namespace podsim
