// Finds races by happens-before, so that they show under every seed and not only an unlucky one.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "podsim/sim/runtime/host_buffer.h"
#include "podsim/sim/runtime/simulation/vector_clock.h"

namespace podsim {

class FakeStream;
class Harness;

// One op's use of a range of bytes.
struct Access {
  const FakeStream* stream = nullptr;
  // The op's number in its stream, from 1.
  int64_t op = 0;
  int64_t begin = 0;
  int64_t end = 0;
  bool is_write = false;
  std::string name;
  Location where;

  // Such as "'scale' at trainer.cc:42 writes it on stream 'compute' of GPU:0".
  std::string Describe() const;
};

class AccessLog {
 public:
  // `clock` is what the access's stream knows. Returns an access that it races with, if any.
  std::optional<Access> Add(Access access, const VectorClock& clock);
  // One that a host with this clock cannot know to have ended. Null if there is none.
  const Access* FindUnordered(const VectorClock& clock, bool only_writes) const;
  void Clear() { *this = {}; }

 private:
  // By the bit width of the length, and then by start, so that those near a range are quick to
  // find.
  std::multimap<std::pair<int, int64_t>, Access> accesses_;
  // A bit for each width that has been used.
  uint64_t widths_ = 0;
};

// Watches a HostBuffer for reads and writes that race with its copies.
class HostWatch final : public HostBuffer::Observer {
 public:
  explicit HostWatch(Harness& harness);
  static HostWatch& Of(const HostBuffer& buffer, Harness& harness);

  void Accessed(bool is_write, const Location& where) override;

  // The host must answer to a copy from when it is enqueued, and other streams from when it starts.
  AccessLog enqueued;
  AccessLog started;

 private:
  std::weak_ptr<Harness> harness_;
};

}  // namespace podsim
