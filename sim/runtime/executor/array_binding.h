// Joins a launch to its arrays. When a device's turn comes, the launches before it have settled
// their results. So a launch waits only for arguments that are being copied to its device.
#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "podsim/sim/runtime/executor/array_data.h"
#include "podsim/sim/runtime/executor/executable_code.h"
#include "podsim/sim/runtime/executor/execution.h"

namespace podsim {

class ArrayBinding final : public ExecutionClient {
 public:
  // One device's part.
  struct Share {
    const ExecutableCode::Participant* participant = nullptr;
    std::vector<std::shared_ptr<ArrayData>> arguments;
    std::vector<std::shared_ptr<ArrayData>> results;
    std::shared_ptr<ArrayMemory> temporaries;
    // Of a timed launch: its parameters' values. Its arguments then only say what it waits for.
    std::optional<std::vector<Tensor>> supplied;
  };

  // `variant` is one of the code's.
  ArrayBinding(Cluster& cluster, std::shared_ptr<const ExecutableCode> code,
               const ExecutableCode::Variant& variant, ByRank<Share> shares)
      : cluster_(cluster), code_(std::move(code)), variant_(variant), shares_(std::move(shares)) {}

  bool AwaitsArgument(Rank rank, const std::function<void()>& resume) override;
  absl::Status DeviceBegins(Rank rank, ValueStore& values) override;
  void DeviceEnds(Rank rank, ValueStore& values, const VectorClock& clock) override;
  void Failed(const absl::Status& why) override;

 private:
  absl::Status CheckPool(const ExecutableCode::Participant& participant) const;
  absl::Status Allocate(Share& share);

  Cluster& cluster_;
  std::shared_ptr<const ExecutableCode> code_;
  const ExecutableCode::Variant& variant_;
  ByRank<Share> shares_;
  bool inherits_failure_ = false;
};

}  // namespace podsim
