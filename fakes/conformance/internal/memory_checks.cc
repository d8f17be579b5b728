// Allocate, Free and the memory statistics.
#include <limits>

#include "podsim/fakes/conformance/internal/checks.h"
#include "podsim/sim/base/support/text.h"

namespace podsim::conformance {
namespace {

void ExpectSameUse(const MemoryStats& now, const MemoryStats& before, std::string_view after) {
  Expect(now.in_use == before.in_use && now.live_buffers == before.live_buffers,
         Cat("after ", after, ", ", now.in_use, " bytes are in use in ",
             Counted(now.live_buffers, "buffer"), ", not ", before.in_use, " in ",
             before.live_buffers));
}

void BuffersHaveTheSizeAskedFor(Probe& probe) {
  Expect(probe.Allocate(probe.device(), {.bytes = 1001}).bytes == 1001,
         "a buffer of 1001 bytes gives another size");
  Expect(probe.Allocate(probe.device(), {.shape = Shape{3, 5}, .dtype = DType::kF32}).bytes == 60,
         "a buffer for f32[3,5] gives another size than 60 bytes");
}

void BuffersDoNotOverlap(Probe& probe) {
  std::vector<Buffer> buffers;
  for (int i = 0; i < 8; ++i) buffers.push_back(probe.Upload(probe.device(), Pattern(i, 100 + i)));
  // The next may take its place.
  probe.Free(buffers[3]);
  buffers[3] = probe.Upload(probe.device(), Pattern(3, 103));
  for (int i = 0; i < 8; ++i)
    ExpectData(Download(probe.device(), buffers[i]), Pattern(i, 100 + i), Cat("buffer ", i));
}

void AllocationsAreCounted(Probe& probe) {
  Device& device = probe.device();
  const MemoryStats before = device.memory();
  const Buffer buffer = probe.Allocate(device, {.bytes = 1001});
  const MemoryStats with = device.memory();
  Expect(with.live_buffers == before.live_buffers + 1, "`live_buffers` misses a new buffer");
  Expect(with.in_use >= before.in_use + 1001, "`in_use` misses bytes of a new buffer");
  probe.Free(buffer);
  Expect(device.memory().peak >= with.in_use, "`peak` is less than was once in use");
}

void FreeReturnsMemoryAtOnce(Probe& probe) {
  const MemoryStats before = probe.device().memory();
  const Buffer handle = probe.Upload(probe.device(), Pattern(1));
  probe.Free(handle);
  ExpectSameUse(probe.device().memory(), before, "Free");
}

void AllocationPastCapacityFails(Probe& probe) {
  Device& device = probe.device();
  const MemoryStats before = device.memory();
  if (!before.capacity || *before.capacity == std::numeric_limits<int64_t>::max())
    Skip("the device's memory has no limit");
  const absl::StatusOr<Buffer> buffer = device.Allocate({.bytes = *before.capacity + 1});
  if (buffer.ok()) device.Free(*buffer).IgnoreError();
  if (absl::IsUnimplemented(buffer.status())) Must(buffer.status());
  Expect(!buffer.ok(), "a buffer larger than `capacity` is allocated");
  ExpectSameUse(device.memory(), before, "an allocation that failed");
}

}  // namespace

Checks MemoryChecks() {
  static constexpr Check kChecks[] = {
      PODSIM_NAMED_CHECK(BuffersHaveTheSizeAskedFor),  PODSIM_NAMED_CHECK(BuffersDoNotOverlap),
      PODSIM_NAMED_CHECK(AllocationsAreCounted),       PODSIM_NAMED_CHECK(FreeReturnsMemoryAtOnce),
      PODSIM_NAMED_CHECK(AllocationPastCapacityFails),
  };
  return kChecks;
}

}  // namespace podsim::conformance
