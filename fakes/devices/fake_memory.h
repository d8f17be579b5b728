// A fake device's buffers. They take real memory only once they have values.
#pragma once

#include <map>

#include "podsim/fakes/devices/harness.h"
#include "podsim/fakes/fake_device.h"

namespace podsim {

// What is behind a fake device's handle.
struct FakeObject : DeviceObject {
  std::shared_ptr<const int> cluster;
  DeviceState* device = nullptr;
};

// Offsets, as sorted runs that do not touch.
class ByteSet {
 public:
  void Add(int64_t begin, int64_t end);
  void Remove(int64_t begin, int64_t end);
  // The first offset of the range that is not in the set.
  std::optional<int64_t> FirstGap(int64_t begin, int64_t end) const;

 private:
  // From each run's end to its start.
  std::map<int64_t, int64_t> runs_;
};

struct FakeBuffer : FakeObject {
  // Such as "the buffer 'x' (allocated at trainer.cc:12) of GPU:0".
  std::string Describe() const;
  bool HasValues(const Range& range) const {
    return !valued.FirstGap(range.offset, range.offset + range.bytes);
  }
  // Makes real memory for the buffer. Refuses one past the limit.
  absl::StatusOr<absl::Span<std::byte>> Bytes(const Range& range);
  void MarkWritten(const Range& range, bool with_values);

  BufferInfo info;
  int64_t bytes = 0;
  int64_t number = 0;
  bool is_opaque = false;
  std::optional<Location> freed_at;
  std::vector<std::byte> storage;
  ByteSet written;
  ByteSet valued;
  AccessLog accesses;
};

// For a range that has been checked.
inline FakeBuffer& BufferOf(const Range& range) {
  return static_cast<FakeBuffer&>(*range.buffer.object);
}

class FakeMemory {
 public:
  explicit FakeMemory(DeviceState& device);

  absl::StatusOr<Buffer> Allocate(Allocation allocation);
  absl::Status Free(FakeBuffer& buffer, const Location& where);
  // What a device's death does to its memory.
  void LoseContents();

  const MemoryStats& stats() const { return stats_; }
  int64_t allocated() const { return allocated_; }
  // The live ones, less the first so many that were allocated.
  std::vector<BufferInfo> List(int64_t skipped = 0) const;

 private:
  void ChangeUse(int64_t bytes);
  absl::Status OutOfMemory(const BufferInfo& wanted) const;

  DeviceState& device_;
  MemoryStats stats_;
  std::map<int64_t, std::shared_ptr<FakeBuffer>> live_;
  int64_t allocated_ = 0;
};

}  // namespace podsim
