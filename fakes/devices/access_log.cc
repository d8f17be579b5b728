#include "podsim/fakes/devices/access_log.h"

#include <bit>

#include "podsim/fakes/devices/fake_stream.h"

namespace podsim {

std::string Access::Describe() const {
  return Cat(Quoted(name), At(where), is_write ? " writes" : " reads", " it on ",
             stream->Describe());
}

// Two accesses race if they overlap, one writes, and neither is known to come after the other.
//
// An access whose length has w bits is shorter than 2^w. So among those of one width, all that
// overlap a range begin within it or less than 2^w before it, and lie together in the map.
std::optional<Access> AccessLog::Add(Access access, const VectorClock& clock) {
  constexpr int kMostBits = 62;
  std::optional<Access> rival;
  if (access.begin == access.end) return rival;
  // Each turn takes the lowest bit that is set.
  for (uint64_t widths = widths_; widths != 0; widths &= widths - 1) {
    const int width = std::countr_zero(widths);
    const int64_t longest = int64_t{1} << std::min(width, kMostBits);
    auto entry = accesses_.lower_bound({width, access.begin - longest});
    while (entry != accesses_.end() && entry->first < std::pair(width, access.end)) {
      const Access& earlier = entry->second;
      const bool is_ordered =
          earlier.stream == access.stream || clock.Knows(earlier.stream->number(), earlier.op);
      const bool conflicts = access.begin < earlier.end && (earlier.is_write || access.is_write);
      if (conflicts && !is_ordered && !rival) rival = earlier;

      // If whatever races with the earlier one races with this too, the log can forget that one.
      const bool contains = access.begin <= earlier.begin && earlier.end <= access.end;
      const bool supersedes = is_ordered && contains && (access.is_write || !earlier.is_write);
      if (supersedes) {
        entry = accesses_.erase(entry);
      } else {
        ++entry;
      }
    }
  }
  const std::pair<int, int64_t> key(
      std::bit_width(static_cast<uint64_t>(access.end - access.begin)), access.begin);
  widths_ |= uint64_t{1} << key.first;
  accesses_.emplace(key, std::move(access));
  return rival;
}

const Access* AccessLog::FindUnordered(const VectorClock& clock, bool only_writes) const {
  for (const auto& [key, access] : accesses_) {
    if (only_writes && !access.is_write) continue;
    if (!clock.Knows(access.stream->number(), access.op)) return &access;
  }
  return nullptr;
}

HostWatch::HostWatch(Harness& harness) : harness_(harness.weak_from_this()) {}

HostWatch& HostWatch::Of(const HostBuffer& buffer, Harness& harness) {
  const auto* watch = dynamic_cast<HostWatch*>(buffer.observer().get());
  if (watch == nullptr || watch->harness_.lock().get() != &harness) {
    buffer.observer() = std::make_shared<HostWatch>(harness);
  }
  return static_cast<HostWatch&>(*buffer.observer());
}

void HostWatch::Accessed(bool is_write, const Location& where) {
  const std::shared_ptr<Harness> harness = harness_.lock();
  if (harness == nullptr) return;
  const Access* copy = enqueued.FindUnordered(harness->clock(), /*only_writes=*/!is_write);
  if (copy == nullptr) return;
  harness
      ->Report(Refuse(Reason::kDataRace,
                      is_write ? "a host buffer is changed while its copy may be in flight"
                               : "a host buffer is read before its copy is known to have ended",
                      "\n  ", copy->Describe(), "\n  ", harness->scheduler().current().name,
                      is_write ? " writes it" : " reads it", At(where),
                      "\n  Synchronize that stream first."))
      .IgnoreError();
}

}  // namespace podsim
