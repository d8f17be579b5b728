// What code left behind: work that nobody waited for, buffers, and faults that never fired.
#pragma once

#include <map>

#include "podsim/fakes/fake_device.h"

namespace podsim {

class Audit {
 public:
  // Buffers that are live now are not its concern.
  explicit Audit(Cluster& cluster);
  static Audit FromTheStart(Cluster& cluster);

  absl::Status Verdict(bool allow_leaks) const;
  // Each with its device's short name.
  std::vector<std::pair<std::string, BufferInfo>> NewBuffers() const;

 private:
  Cluster& cluster_;
  // By device: how many it had allocated.
  std::map<int, int64_t> allocated_;
};

// A line for the buffers of each name and place.
std::string DescribeBuffers(const std::vector<std::pair<std::string, BufferInfo>>& buffers);

}  // namespace podsim
