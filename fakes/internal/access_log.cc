#include "podsim/fakes/internal/access_log.h"

#include "podsim/fakes/internal/fake_stream.h"

namespace podsim {

std::string Access::Describe() const {
  return Cat(Quoted(name), At(where), is_write ? " writes" : " reads", " it on ",
             stream->Describe());
}

std::optional<Access> AccessLog::Add(Access access, const VectorClock& clock) {
  std::optional<Access> rival;
  std::erase_if(accesses_, [&](const Access& earlier) {
    if (earlier.end <= access.begin || access.end <= earlier.begin) return false;
    if (earlier.stream != access.stream && !clock.Knows(earlier.stream->number(), earlier.op)) {
      if (!rival && (earlier.is_write || access.is_write)) rival = earlier;
      return false;
    }
    // Whatever races with the earlier one races with this too.
    return access.begin <= earlier.begin && earlier.end <= access.end &&
           (access.is_write || !earlier.is_write);
  });
  accesses_.push_back(std::move(access));
  return rival;
}

const Access* AccessLog::FindUnordered(const VectorClock& clock, bool only_writes) const {
  for (const Access& access : accesses_) {
    if ((access.is_write || !only_writes) && !clock.Knows(access.stream->number(), access.op))
      return &access;
  }
  return nullptr;
}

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
