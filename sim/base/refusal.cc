#include "podsim/sim/base/refusal.h"

#include <algorithm>
#include <array>
#include <string>

#include "absl/strings/cord.h"

#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

constexpr char kReasonPayload[] = "podsim/reason";
constexpr char kDevicesPayload[] = "podsim/devices";

struct ReasonRow {
  Reason reason;
  std::string_view name;
  absl::StatusCode code = absl::StatusCode::kInvalidArgument;
};

using Code = absl::StatusCode;
constexpr auto kReasons = std::to_array<ReasonRow>({
    {Reason::kUnsupported, "unsupported", Code::kUnimplemented},
    {Reason::kLimitExceeded, "limit_exceeded", Code::kResourceExhausted},
    {Reason::kMalformedDeviceName, "malformed_device_name"},
    {Reason::kConflictingDeviceNames, "conflicting_device_names"},
    {Reason::kUnknownDevice, "unknown_device"},
    {Reason::kInvalidTensor, "invalid_tensor"},
    {Reason::kInvalidGraph, "invalid_graph"},
    {Reason::kUnknownOp, "unknown_op", Code::kNotFound},
    {Reason::kCycle, "cycle"},
    {Reason::kNoKernel, "no_kernel"},
    {Reason::kNoMatchingDevice, "no_matching_device"},
    {Reason::kColocationConflict, "colocation_conflict"},
    {Reason::kInvalidSharding, "invalid_sharding"},
    {Reason::kInvalidMesh, "invalid_mesh"},
    {Reason::kInvalidTpuTopology, "invalid_tpu_topology"},
    {Reason::kInvalidCoreAssignment, "invalid_core_assignment"},
    {Reason::kInvalidCollective, "invalid_collective"},
    {Reason::kInvalidProgram, "invalid_program"},
    {Reason::kInvalidFault, "invalid_fault"},
    {Reason::kDeadlock, "deadlock", Code::kDeadlineExceeded},
    {Reason::kCollectiveMismatch, "collective_mismatch"},
    {Reason::kOutOfMemory, "out_of_memory", Code::kResourceExhausted},
    {Reason::kDeviceLost, "device_lost", Code::kUnavailable},
    {Reason::kUnreachable, "unreachable", Code::kUnavailable},
    {Reason::kInjectedFault, "injected_fault", Code::kInternal},
    {Reason::kFaultNeverFired, "fault_never_fired", Code::kFailedPrecondition},
    {Reason::kTimeOverflow, "time_overflow", Code::kOutOfRange},
    {Reason::kEarlierStepRefused, "earlier_step_refused", Code::kFailedPrecondition},
    {Reason::kWrongSchedule, "wrong_schedule"},
    {Reason::kMisuse, "misuse"},
    {Reason::kDataRace, "data_race", Code::kFailedPrecondition},
    {Reason::kUseAfterFree, "use_after_free", Code::kFailedPrecondition},
    {Reason::kUninitializedRead, "uninitialized_read", Code::kFailedPrecondition},
    {Reason::kLeak, "leak", Code::kFailedPrecondition},
    {Reason::kPendingWork, "pending_work", Code::kFailedPrecondition},
    {Reason::kTimeout, "timeout", Code::kDeadlineExceeded},
    {Reason::kCancelled, "cancelled", Code::kCancelled},
    {Reason::kAlreadyExists, "already_exists", Code::kAlreadyExists},
    {Reason::kNotCompiled, "not_compiled", Code::kInvalidArgument},
    {Reason::kUnknownTripCount, "unknown_trip_count", Code::kFailedPrecondition},
    {Reason::kInvalidRegion, "invalid_region"},
    {Reason::kUninitializedVariable, "uninitialized_variable", Code::kFailedPrecondition},
    {Reason::kResultsDiffer, "results_differ", Code::kDataLoss},
    {Reason::kMalformedXlaDevice, "malformed_xla_device", Code::kInternal},
    {Reason::kUnknownTensor, "unknown_tensor"},
    {Reason::kUnknownOutput, "unknown_output", Code::kOutOfRange},
    {Reason::kInvalidTopology, "invalid_topology"},
});

constexpr bool RowsFollowTheEnum() {
  for (size_t i = 0; i < kReasons.size(); ++i) {
    if (static_cast<size_t>(kReasons[i].reason) != i) return false;
  }
  return true;
}
static_assert(RowsFollowTheEnum());

const ReasonRow& RowOf(Reason reason) { return kReasons.at(static_cast<size_t>(reason)); }

}  // namespace

std::string_view NameOf(Reason reason) { return RowOf(reason).name; }

absl::Status Refusal(Reason reason, std::string_view message, std::vector<int> devices) {
  absl::Status status(RowOf(reason).code, ToAbsl(message));
  status.SetPayload(kReasonPayload, absl::Cord(ToAbsl(NameOf(reason))));
  if (!devices.empty()) {
    std::sort(devices.begin(), devices.end());
    devices.erase(std::unique(devices.begin(), devices.end()), devices.end());
    status.SetPayload(kDevicesPayload, absl::Cord(ToAbsl(Join(devices, ","))));
  }
  return status;
}

std::optional<Reason> ReasonOf(const absl::Status& status) {
  const auto name = status.GetPayload(kReasonPayload);
  if (!name) return std::nullopt;
  for (const ReasonRow& row : kReasons) {
    if (*name == ToAbsl(row.name)) return row.reason;
  }
  return std::nullopt;
}

std::vector<int> DevicesOf(const absl::Status& status) {
  std::vector<int> devices;
  const std::string list(status.GetPayload(kDevicesPayload).value_or(absl::Cord()));
  for (const std::string_view id : Split(list, ',')) {
    devices.push_back(static_cast<int>(ParseInt(id).value_or(-1)));
  }
  return devices;
}

absl::Status WithContext(std::string_view context, const absl::Status& status) {
  return WithMessage(status, Cat(context, ": ", status.message()));
}

absl::Status WithMessage(const absl::Status& status, std::string_view message) {
  absl::Status result(status.code(), ToAbsl(message));
  status.ForEachPayload(
      [&](absl::string_view key, const absl::Cord& value) { result.SetPayload(key, value); });
  return result;
}

}  // namespace podsim
