// A refusal is an absl::Status that also carries a reason, and perhaps the devices at fault:
//
//   absl::StatusOr<Placement> placed = PlaceGraph(graph, topology);
//   if (ReasonOf(placed.status()) == Reason::kColocationConflict) ...
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace podsim {

// New reasons go at the end, and each needs a row in refusal.cc.
enum class Reason : uint8_t {
  kUnsupported,
  kLimitExceeded,
  kMalformedDeviceName,
  kConflictingDeviceNames,
  kUnknownDevice,
  kInvalidTensor,
  kInvalidGraph,
  kUnknownOp,
  kCycle,
  kNoKernel,
  kNoMatchingDevice,
  kColocationConflict,
  kInvalidSharding,
  kInvalidMesh,
  kInvalidTpuTopology,
  kInvalidCoreAssignment,
  kInvalidCollective,
  kInvalidProgram,
  kInvalidFault,
  kDeadlock,
  kCollectiveMismatch,
  kOutOfMemory,
  kDeviceLost,
  kUnreachable,
  kInjectedFault,
  kFaultNeverFired,
  kTimeOverflow,
  kEarlierStepRefused,
  kWrongSchedule,
  kMisuse,
  kDataRace,
  kUseAfterFree,
  kUninitializedRead,
  kLeak,
  kPendingWork,
  kTimeout,
  kCancelled,
  kAlreadyExists,
  kNotCompiled,
  kUnknownTripCount,
  kInvalidRegion,
  kUninitializedVariable,
  kResultsDiffer,
  kMalformedXlaDevice,
  kUnknownTensor,
  kUnknownOutput,
  kInvalidTopology,
};

// The reason's name in answers, such as "colocation_conflict".
std::string_view NameOf(Reason reason);

// The reason decides the status code. `devices` are ids; they are stored sorted, without repeats.
absl::Status Refusal(Reason reason, std::string_view message, std::vector<int> devices = {});

// Empty for a status that Refusal did not make.
std::optional<Reason> ReasonOf(const absl::Status& status);
std::vector<int> DevicesOf(const absl::Status& status);

// The same status and data, in other words.
absl::Status WithMessage(const absl::Status& status, std::string_view message);
// The same status, with `context` and a colon before its message.
absl::Status WithContext(std::string_view context, const absl::Status& status);

}  // namespace podsim
