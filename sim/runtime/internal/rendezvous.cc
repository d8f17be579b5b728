#include "podsim/sim/runtime/internal/rendezvous.h"

#include "podsim/sim/base/internal/check.h"

namespace podsim {
namespace {

size_t RankOf(int device, const Group& sorted) {
  return std::lower_bound(sorted.members.begin(), sorted.members.end(), device) -
         sorted.members.begin();
}

bool HasValues(const Arrival& arrival) {
  return arrival.call->input && arrival.call->input->has_values();
}

// Of arrivals that are sorted by device, as are the outputs below.
bool NeededValuesAreThere(const std::vector<Arrival>& arrivals) {
  const Group& group = *arrivals[0].group;
  if (arrivals[0].call->spec.op == CollectiveOp::kBroadcast)
    return HasValues(arrivals[RankOf(group.members[0], *group.sorted)]);
  return std::all_of(arrivals.begin(), arrivals.end(), HasValues);
}

absl::StatusOr<std::vector<Tensor>> OutputsOf(const std::vector<Arrival>& arrivals,
                                              const CollectiveRunner::Result& result) {
  const Group& group = *arrivals[0].group;
  std::vector<Tensor> inputs;
  std::optional<Tensor> zeros;
  for (const int member : group.members) {
    const Arrival& arrival = arrivals[RankOf(member, *group.sorted)];
    if (!HasValues(arrival) && !zeros) {
      PODSIM_ASSIGN_OR_RETURN(zeros, Tensor::Filled(inputs[0].dtype(), inputs[0].shape(), 0));
    }
    inputs.push_back(HasValues(arrival) ? *arrival.call->input : *zeros);
  }
  PODSIM_ASSIGN_OR_RETURN(
      std::vector<Tensor> moved,
      MoveValues(arrivals[0].call->spec, *result.schedule, inputs, result.flips));
  std::vector<Tensor> outputs(moved.size());
  for (size_t i = 0; i < moved.size(); ++i)
    outputs[RankOf(group.members[i], *group.sorted)] = std::move(moved[i]);
  return outputs;
}

}  // namespace

const Group* Rendezvous::Intern(std::vector<int> members) {
  const auto [entry, is_new] = groups_.try_emplace(members);
  Group& group = entry->second;
  if (!is_new) return &group;
  group.number = static_cast<int>(groups_.size());
  group.members = members;
  std::sort(members.begin(), members.end());
  group.sorted = Intern(std::move(members));
  return &group;
}

absl::StatusOr<const Group*> Rendezvous::GroupOf(const std::vector<int>& ids) {
  if (ids.empty()) return Refuse(Reason::kInvalidCollective, "a group has no device");
  std::vector<int> members;
  for (const int id : ids) {
    PODSIM_ASSIGN_OR_RETURN(members.emplace_back(), engine_.topology().Find(id));
  }
  const Group* group = Intern(std::move(members));
  const std::vector<int>& sorted = group->sorted->members;
  const auto twice = std::adjacent_find(sorted.begin(), sorted.end());
  if (twice == sorted.end()) return group;
  return Refuse(Reason::kInvalidCollective, "a group lists ", engine_.NameDevices({*twice}),
                " twice");
}

const Group* Rendezvous::Everyone() {
  return everyone_ != nullptr ? everyone_ : everyone_ = Intern(engine_.topology().numbered());
}

absl::Status Rendezvous::CheckAlive(const Group& group) const {
  std::vector<int> dead;
  for (const int device : engine_.faults().dead()) {
    const size_t rank = RankOf(device, *group.sorted);
    if (rank < group.members.size() && group.sorted->members[rank] == device)
      dead.push_back(device);
  }
  return dead.empty() ? absl::OkStatus() : engine_.Lost(dead);
}

void Rendezvous::Arrive(const Arrival& arrival, int channel) {
  const Group& sorted = *arrival.group->sorted;
  const size_t rank = RankOf(arrival.device, sorted);
  absl::Status status = CheckAlive(sorted);
  if (rank == sorted.members.size() || sorted.members[rank] != arrival.device) {
    status = Refuse(Reason::kInvalidCollective, engine_.NameDevices({arrival.device}), " calls ",
                    arrival.call->ToString(), " at ", arrival.waiter->Locate(arrival.tag),
                    " with a group that it is not in");
  }
  if (!status.ok()) {
    arrival.waiter->Ended(arrival.tag, {status});
    return;
  }
  Line& line = lines_[{sorted.number, channel}];
  line.sorted = &sorted;
  line.joined.resize(sorted.members.size());
  const size_t turn = line.joined[rank]++;
  if (turn == line.open.size()) line.open.emplace_back();
  line.open[turn].arrivals.push_back(arrival);
  if (line.open[0].arrivals.size() < sorted.members.size()) return;
  Meeting meeting = std::move(line.open[0]);
  line.open.pop_front();
  for (int& joined : line.joined) --joined;
  if (line.open.empty()) lines_.erase({sorted.number, channel});
  Begin(std::move(meeting), channel);
}

void Rendezvous::Begin(Meeting meeting, int channel) {
  std::vector<Arrival>& arrivals = meeting.arrivals;
  std::sort(arrivals.begin(), arrivals.end(),
            [](const Arrival& a, const Arrival& b) { return a.device < b.device; });
  meeting.started = engine_.network().now();
  const int64_t number = begun_++;
  const auto start = [&]() -> absl::StatusOr<int> {
    PODSIM_RETURN_IF_ERROR(CheckAgreement(engine_, arrivals, channel));
    const CollectiveCall& call = *arrivals[0].call;
    const auto members = static_cast<int>(arrivals.size());
    if (call.input)
      PODSIM_RETURN_IF_ERROR(OutputShape(call.spec, call.input->shape(), members).status());
    return runner_.Start(*arrivals[0].group, call.spec, call.BytesAmong(members),
                         [this, number](const CollectiveRunner::Result& result) {
                           End(running_.extract(number).mapped(), result);
                         });
  };
  const absl::StatusOr<int> job = start();
  if (!job.ok()) {
    End(meeting, {job.status()});
    return;
  }
  meeting.job = *job;
  running_[number] = std::move(meeting);
}

void Rendezvous::End(const Meeting& meeting, const CollectiveRunner::Result& result) {
  const std::vector<Arrival>& arrivals = meeting.arrivals;
  Ending ending{result.status, engine_.network().now() - meeting.started};
  std::vector<const Caller*> members;
  members.reserve(arrivals.size());
  for (const Arrival& arrival : arrivals) members.push_back(&arrival);
  ending.members = members;
  if (result.schedule != nullptr) ending.algorithm = result.schedule->algorithm;
  std::vector<Tensor> outputs;
  if (ending.status.ok() && NeededValuesAreThere(arrivals)) {
    absl::StatusOr<std::vector<Tensor>> moved = OutputsOf(arrivals, result);
    ending.status = moved.status();
    if (moved.ok()) outputs = *std::move(moved);
  }
  for (size_t i = 0; i < arrivals.size(); ++i) {
    ending.output = outputs.empty() ? nullptr : &outputs[i];
    arrivals[i].waiter->Ended(arrivals[i].tag, ending);
  }
}

void Rendezvous::FailWhere(const std::function<absl::Status(const Meeting&)>& verdict) {
  std::vector<std::pair<Meeting, absl::Status>> failed;
  std::erase_if(running_, [&](const auto& entry) {
    const absl::Status why = verdict(entry.second);
    if (why.ok()) return false;
    runner_.Abandon(entry.second.job);
    failed.emplace_back(entry.second, why);
    return true;
  });
  std::erase_if(lines_, [&](const auto& entry) {
    absl::Status why;
    for (const Meeting& meeting : entry.second.open) why.Update(verdict(meeting));
    if (why.ok()) return false;
    for (const Meeting& meeting : entry.second.open) failed.emplace_back(meeting, why);
    return true;
  });
  for (const auto& [meeting, why] : failed) End(meeting, {why});
}

void Rendezvous::Cancel(const Waiter* waiter, uint64_t tag, const absl::Status& why) {
  FailWhere([&](const Meeting& meeting) {
    const auto is_call = [&](const Arrival& a) { return a.waiter == waiter && a.tag == tag; };
    return std::any_of(meeting.arrivals.begin(), meeting.arrivals.end(), is_call)
               ? why
               : absl::OkStatus();
  });
}

void Rendezvous::FailLost() {
  FailWhere([&](const Meeting& meeting) { return CheckAlive(*meeting.arrivals[0].group); });
}

void Rendezvous::AddStandstills(std::vector<Standstill>& standstills) const {
  for (const auto& [key, line] : lines_) {
    Standstill& standstill = standstills.emplace_back();
    const CollectiveCall* described = nullptr;
    std::string call;
    for (const Arrival& arrival : line.open[0].arrivals) {
      if (std::exchange(described, arrival.call) != arrival.call) call = arrival.call->ToString();
      standstill.waiting.emplace_back(arrival.device, Cat(call, " on channel ", key.second, " at ",
                                                          arrival.waiter->Locate(arrival.tag)));
    }
    std::sort(standstill.waiting.begin(), standstill.waiting.end());
    for (size_t rank = 0; rank < line.joined.size(); ++rank) {
      if (line.joined[rank] == 0) standstill.missing.push_back(line.sorted->members[rank]);
    }
  }
}

uint64_t Rendezvous::Fingerprint() const {
  uint64_t sum = 0;
  for (const auto& [number, meeting] : running_) {
    sum += Mix(meeting.arrivals[0].tag, engine_.network().now() - meeting.started);
  }
  return sum;
}

}  // namespace podsim
