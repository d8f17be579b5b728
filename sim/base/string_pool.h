#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace podsim {

// Numbers distinct strings densely, in order of arrival. A string costs its bytes and about 20
// more, where a hash map of std::string would cost a million-node graph five times that.
class StringPool {
 public:
  int Intern(std::string_view text);
  std::optional<int> Find(std::string_view text) const;
  void Reserve(size_t count);

  // Valid until the next Intern.
  std::string_view operator[](int id) const {
    return {bytes_.data() + starts_[id], starts_[id + 1] - starts_[id]};
  }
  int size() const { return static_cast<int>(starts_.size()) - 1; }

 private:
  struct Slot {
    uint32_t hash = 0;
    int id = -1;
  };

  // The slot that holds `text`, or the empty one where it belongs.
  size_t Probe(std::string_view text, uint32_t hash) const;

  std::string bytes_;
  std::vector<size_t> starts_ = {0};
  std::vector<Slot> slots_ = std::vector<Slot>(16);
};

}  // namespace podsim
