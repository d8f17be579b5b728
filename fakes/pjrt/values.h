// The values of a pod's arrays. They never change, so arrays share them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/types/span.h"

#include "podsim/fakes/pjrt/element_type.h"

namespace podsim::pjrt {

// One array for each of some devices. A Computer derives its own kind.
class Values {
 public:
  explicit Values(int shard_count) : shard_count_(shard_count) {}
  virtual ~Values() = default;
  Values(const Values&) = delete;
  Values& operator=(const Values&) = delete;

  int shard_count() const { return shard_count_; }

 private:
  int shard_count_;
};

// One array, row-major. It is aligned, so that XLA's CPU kernels can read it where it is.
class HostValues final : public Values {
 public:
  explicit HostValues(size_t size);

  absl::Span<std::byte> bytes() const { return {bytes_.get(), size_}; }

 private:
  struct Free {
    void operator()(std::byte* bytes) const;
  };

  std::unique_ptr<std::byte, Free> bytes_;
  size_t size_;
};

// What one device's array holds.
struct Contents {
  // Null for any other kind.
  const HostValues* on_host() const { return dynamic_cast<const HostValues*>(values.get()); }

  // Null where nobody has computed them.
  std::shared_ptr<const Values> values;
  int shard = 0;
};

// An array in a framework's own memory.
struct HostArray {
  bool is_row_major() const;
  void CopyTo(absl::Span<std::byte> row_major) const;

  ArrayType type;
  const std::byte* data = nullptr;
  // In bytes, and perhaps negative. Empty is row-major.
  absl::Span<const int64_t> strides;
};

}  // namespace podsim::pjrt
