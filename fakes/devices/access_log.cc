#include "podsim/fakes/devices/access_log.h"

#include <bit>

#include "podsim/fakes/devices/fake_stream.h"

namespace podsim {

std::string Access::Describe() const {
  return Cat(Quoted(name), At(where), is_write ? " writes" : " reads", " it on ",
             stream->Describe());
}

std::optional<Access> AccessLog::Add(Access access, const VectorClock& clock) {
  std::optional<Access> rival;
  if (access.begin == access.end) return rival;
  for (uint64_t widths = widths_; widths != 0; widths &= widths - 1) {
    const int width = std::countr_zero(widths);
    auto entry = accesses_.lower_bound({width, access.begin - (int64_t{1} << std::min(width, 62))});
    while (entry != accesses_.end() && entry->first < std::pair(width, access.end)) {
      const Access& earlier = entry->second;
      const bool is_ordered =
          earlier.stream == access.stream || clock.Knows(earlier.stream->number(), earlier.op);
      if (!is_ordered && !rival && access.begin < earlier.end &&
          (earlier.is_write || access.is_write))
        rival = earlier;
      // Then whatever races with the earlier one races with this too.
      const bool covers = is_ordered && access.begin <= earlier.begin &&
                          earlier.end <= access.end && (access.is_write || !earlier.is_write);
      entry = covers ? accesses_.erase(entry) : std::next(entry);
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
    if ((access.is_write || !only_writes) && !clock.Knows(access.stream->number(), access.op))
      return &access;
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
  const Access* copy =
      harness == nullptr ? nullptr : enqueued.FindUnordered(harness->clock(), !is_write);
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
