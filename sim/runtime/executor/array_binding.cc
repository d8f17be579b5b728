#include "podsim/sim/runtime/executor/array_binding.h"

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/check.h"

namespace podsim {

bool ArrayBinding::AwaitsArgument(Rank rank, const std::function<void()>& resume) {
  for (const std::shared_ptr<ArrayData>& argument : shares_[rank].arguments) {
    if (argument->is_settled) continue;
    argument->dependants.push_back(resume);
    return true;
  }
  return false;
}

absl::Status ArrayBinding::DeviceBegins(Rank rank, ValueStore& values) {
  Share& share = shares_[rank];
  for (const std::shared_ptr<ArrayData>& argument : share.arguments) {
    absl::Status status = argument->Check(cluster_.simulation());
    inherits_failure_ = !status.ok();
    if (inherits_failure_) return status;
  }
  for (size_t i = 0; i < variant_.parameter_slots.size(); ++i) {
    const Tensor& value = share.supplied ? (*share.supplied)[i] : share.arguments[i]->value;
    PODSIM_RETURN_IF_ERROR(values.Set(rank, variant_.parameter_slots[i], &value));
  }
  if (variant_.position_slot != instr::kNoSlot) {
    const Tensor position = *Tensor::Of<int32_t>({}, {ToInt(share.participant->position)});
    PODSIM_RETURN_IF_ERROR(values.Set(rank, variant_.position_slot, &position));
  }
  PODSIM_RETURN_IF_ERROR(CheckPool(*share.participant));
  return Allocate(share);
}

absl::Status ArrayBinding::CheckPool(const ExecutableCode::Participant& participant) const {
  const ExecutableCode::MemoryNeeds& needs = participant.memory;
  if (!needs.pool) return absl::OkStatus();
  Simulation& simulation = cluster_.simulation();
  const int64_t in_use = simulation.array_bytes[participant.device_index];
  if (needs.total <= *needs.pool - in_use) return absl::OkStatus();
  return Refusal(Reason::kOutOfMemory,
                 Cat(simulation.engine.NameDevices({participant.device_index}),
                     " is out of memory: ", Quoted(code_->name), " needs ",
                     FormatBytes(needs.total), " for results and temporaries, and arrays take ",
                     FormatBytes(in_use), " of JAX's pool of ", FormatBytes(*needs.pool)),
                 simulation.engine.IdsOf({participant.device_index}));
}

absl::Status ArrayBinding::Allocate(Share& share) {
  const ExecutableCode::MemoryNeeds& needs = share.participant->memory;
  const auto allocate = [&](const char* what, int64_t bytes) {
    return ArrayMemory::Allocate(cluster_, share.participant->device_index, what + code_->name,
                                 bytes, Location());
  };
  for (size_t i = 0; i < share.results.size(); ++i) {
    if (const std::optional<int> donor = code_->donors[i]) {
      share.results[i]->memory = share.arguments[*donor]->memory;
      continue;
    }
    PODSIM_ASSIGN_OR_RETURN(share.results[i]->memory, allocate("output of ", needs.results[i]));
  }
  if (needs.temporaries > 0) {
    PODSIM_ASSIGN_OR_RETURN(share.temporaries, allocate("temporaries of ", needs.temporaries));
  }
  return absl::OkStatus();
}

void ArrayBinding::DeviceEnds(Rank rank, ValueStore& values, const VectorClock& clock) {
  Share& share = shares_[rank];
  // A launch without kernels still comes after those that made its arguments.
  VectorClock known = clock;
  for (const std::shared_ptr<ArrayData>& argument : share.arguments)
    known = known.Joined(argument->clock);
  for (size_t i = 0; i < share.results.size(); ++i) {
    const Tensor* value = values.Find(rank, variant_.result_slots[i]);
    share.results[i]->clock = known;
    share.results[i]->SetReady(cluster_.simulation(),
                               value != nullptr ? *value : code_->results[i]);
  }
  values.Clear(rank);
  share = Share();
}

void ArrayBinding::Failed(const absl::Status& why) {
  // The hosts hear of these three in other ways.
  const std::optional<Reason> reason = ReasonOf(why);
  const bool is_known =
      reason == Reason::kCancelled || reason == Reason::kDeviceLost || reason == Reason::kDeadlock;
  if (!is_known && !inherits_failure_) cluster_.simulation().unseen_failures.push_back(why);
  for (Share& share : shares_) {
    for (const std::shared_ptr<ArrayData>& result : share.results)
      result->SetFailed(cluster_.simulation(), why);
    share = Share();
  }
}

}  // namespace podsim
