#include "podsim/sim/runtime/host_buffer.h"

#include <algorithm>

namespace podsim {

HostBuffer::HostBuffer(int64_t bytes, bool has_values) : state_(std::make_shared<State>()) {
  state_->size = bytes;
  state_->has_values = has_values;
  if (has_values) state_->owned.resize(std::max<int64_t>(bytes, 0));
}

HostBuffer HostBuffer::Borrow(void* data, int64_t bytes) {
  HostBuffer buffer;
  buffer.state_->size = bytes;
  buffer.state_->borrowed = static_cast<std::byte*>(data);
  return buffer;
}

absl::Span<std::byte> HostBuffer::bytes() const {
  if (is_borrowed()) return {state_->borrowed, static_cast<size_t>(state_->size)};
  return absl::MakeSpan(state_->owned);
}

void HostBuffer::Assign(absl::Span<const std::byte> bytes, const Location& where) {
  if (state_->observer != nullptr) state_->observer->Accessed(true, where);
  if (is_borrowed() && std::ssize(bytes) == size()) {
    std::copy(bytes.begin(), bytes.end(), state_->borrowed);
    return;
  }
  *state_ = {std::ssize(bytes), true, {bytes.begin(), bytes.end()}, nullptr, state_->observer};
}

}  // namespace podsim
