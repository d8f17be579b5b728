#include "podsim/fakes/ranks/op_graph.h"

#include <algorithm>
#include <utility>

#include "podsim/fakes/ranks/agreement.h"
#include "podsim/fakes/ranks/hang_report.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"

namespace podsim::ranks {
namespace {

constexpr int kTimerBits = 2;
constexpr int kOpBits = 40;

uint64_t SubjectOf(int rank, OpId op) {
  return (static_cast<uint64_t>(rank) << kOpBits) | static_cast<uint64_t>(op);
}

std::pair<int, OpId> OpOfSubject(uint64_t subject) {
  return {static_cast<int>(subject >> kOpBits),
          static_cast<OpId>(subject & ((uint64_t{1} << kOpBits) - 1))};
}

// Nothing has been measured here. The figures are those of TCP between two hosts.
Duration TimeBetweenHosts(int64_t bytes) {
  constexpr Duration kLatency = std::chrono::microseconds(100);
  constexpr int64_t kPicosecondsAByte = 1000;
  return kLatency + Duration(bytes * kPicosecondsAByte);
}

}  // namespace

const Meeting::Part* Meeting::PartOf(int rank) const {
  const auto part = std::ranges::find(parts, rank, &Part::rank);
  return part == parts.end() ? nullptr : &*part;
}

OpGraph::OpGraph(Cluster& cluster, const std::vector<int>& devices, JobTotals& totals,
                 bool keeps_history)
    : cluster_(cluster),
      engine_(cluster.simulation().engine),
      totals_(totals),
      keeps_history_(keeps_history) {
  for (const int device : devices) ranks_.push_back({.device = device});
}

void OpGraph::MakeLive(int rank) {
  PODSIM_CHECK(!ranks_.at(rank).is_live);
  ranks_[rank].is_live = true;
  totals_.usage[rank].device = ranks_[rank].device;
  for (LineState& state : lines_)
    state.live_members += static_cast<int>(std::ranges::count(state.line.members, rank));
}

int OpGraph::AddLine(CallLine line) {
  const auto live =
      std::ranges::count_if(line.members, [&](int rank) { return ranks_.at(rank).is_live; });
  lines_.push_back({.line = std::move(line),
                    .channel = totals_.lines++,
                    .live_members = static_cast<int>(live)});
  return static_cast<int>(lines_.size()) - 1;
}

std::vector<int64_t> OpGraph::Add(int rank, RankOp op, std::vector<OpId> host_after) {
  RankState& state = ranks_.at(rank);
  const OpId id = std::ssize(state.ends);
  OpNode node{.op = std::move(op), .host_after = std::move(host_after)};
  for (const OpId earlier : node.op.after) {
    if (HasEnded(rank, earlier)) continue;
    ++node.open;
    NodeOf(rank, earlier).dependants.push_back(id);
  }
  for (const Leg& leg : node.op.legs) node.meetings.push_back(Join(rank, id, leg, node.op.place));
  if (node.op.timeout) SetTimer(Timer::kDeadline, SubjectOf(rank, id), *node.op.timeout);
  if (node.open == 0) ready_.emplace_back(rank, id);
  std::vector<int64_t> numbers = node.meetings;
  state.nodes.push_back(std::move(node));
  state.ends.push_back(kNever);
  BeginReadyOps();
  return numbers;
}

int64_t OpGraph::Join(int rank, OpId op, const Leg& leg, const std::string& place) {
  LineState& line = lines_.at(leg.line);
  const int64_t number = line.issued[rank]++;
  if (number == line.count) {
    line.open[line.count++] = meetings_made_;
    meetings_[meetings_made_++] = {.line = leg.line, .number = number};
  }
  // A rank that became live late finds that its first meetings have gone on without it.
  const auto open = line.open.find(number);
  if (open == line.open.end()) return number;
  Meeting& meeting = meetings_.at(open->second);
  if (meeting.state == Meeting::State::kRunning || meeting.state == Meeting::State::kEnding)
    return number;
  meeting.parts.push_back({rank, op, leg, place});
  const bool is_complete = std::ssize(meeting.parts) == line.live_members;
  const bool differs = leg.signature != meeting.parts[0].leg.signature;
  if (differs || (is_complete && !OddOnesOut(meeting, line.line).empty()))
    mismatches_.push_back(open->second);
  return number;
}

const Meeting* OpGraph::FindMismatch(bool even_if_early) const {
  for (const uint64_t id : mismatches_) {
    const Meeting& meeting = meetings_.at(id);
    if (even_if_early || std::ssize(meeting.parts) == lines_[meeting.line].live_members)
      return &meeting;
  }
  return nullptr;
}

void OpGraph::BeginReadyOps() {
  if (std::exchange(is_beginning_, true)) return;
  for (; !ready_.empty(); ready_.pop_front()) {
    const auto [rank, op] = ready_.front();
    // A call may time out before its turn comes.
    if (!is_abandoned_ && !HasEnded(rank, op)) Begin(rank, op);
  }
  is_beginning_ = false;
}

void OpGraph::Begin(int rank, OpId op) {
  OpNode& node = NodeOf(rank, op);
  node.state = OpNode::State::kBegun;
  node.began = engine_.now();
  if (node.op.kind == RankOp::Kind::kKernel) {
    BeginKernel(rank, op);
  } else if (node.op.kind == RankOp::Kind::kPause) {
    ++running_;
    SetTimer(Timer::kPause, SubjectOf(rank, op), node.op.time);
  } else if (node.op.kind != RankOp::Kind::kCall) {
    BeginCopy(rank, op);
  } else {
    const size_t legs = node.op.legs.size();
    node.open = static_cast<int>(legs) + 1;
    for (size_t leg = 0; leg < legs; ++leg) Arrive(rank, op, leg);
    EndLeg(rank, op);
  }
}

void OpGraph::BeginKernel(int rank, OpId op) {
  RankState& state = ranks_[rank];
  const RankOp& kernel = NodeOf(rank, op).op;
  Device& device = cluster_.device(state.device);
  Stream& stream = state.streams[kernel.stream];
  if (stream.object == nullptr) stream = device.CreateStream(kernel.stream).value_or(Stream());
  const auto done = [this, rank, op](const absl::Status& status) {
    --running_;
    if (!status.ok() || is_abandoned_) return;
    totals_.usage[rank].computing += Duration(engine_.now() - NodeOf(rank, op).began);
    End(rank, op);
  };
  ++running_;
  const Kernel launch{.name = kernel.name,
                      .cost = {.time = kernel.time},
                      .stream = stream,
                      .done = done,
                      .where = {},
                      .fails_alone = true};
  // On a dead device it never ends, and its rank is told that the device is lost.
  if (!device.Launch(launch).ok()) --running_;
}

void OpGraph::BeginCopy(int rank, OpId op) {
  const RankOp& copy = NodeOf(rank, op).op;
  const int device = ranks_[rank].device;
  const int host = cluster_.topology().HostCpuOf(device).value_or(device);
  const bool is_inward = copy.kind == RankOp::Kind::kCopyIn;
  ++running_;
  if (host == device) {
    SetTimer(Timer::kPause, SubjectOf(rank, op), Duration(0));
  } else {
    engine_.network().Start(is_inward ? host : device, is_inward ? device : host, copy.bytes, this,
                            SubjectOf(rank, op));
  }
}

void OpGraph::FlowEnded(uint64_t subject) {
  const auto [rank, op] = OpOfSubject(subject);
  OpNode& node = NodeOf(rank, op);
  node.op.time = Duration(engine_.network().now() - node.began);
  SetTimer(Timer::kPause, subject, Duration(0));
}

void OpGraph::FlowFailed(uint64_t /*subject*/, int /*from*/, int /*to*/) {
  is_struck_ = true;
  --running_;
}

void OpGraph::Arrive(int rank, OpId op, size_t leg) {
  const OpNode& node = NodeOf(rank, op);
  const LineState& line = lines_[node.op.legs[leg].line];
  const auto open = line.open.find(node.meetings[leg]);
  Meeting* const meeting = open == line.open.end() ? nullptr : &meetings_.at(open->second);
  const auto is_own = [&](const Meeting::Part& part) { return part.rank == rank; };
  if (meeting == nullptr || std::ranges::none_of(meeting->parts, is_own)) {
    EndLeg(rank, op);
    return;
  }
  std::ranges::find_if(meeting->parts, is_own)->arrived = engine_.now();
  ++meeting->arrivals;
  StartIfGathered(open->second);
}

void OpGraph::StartIfGathered(uint64_t id) {
  Meeting& meeting = meetings_.at(id);
  const LineState& line = lines_[meeting.line];
  const bool is_gathered =
      meeting.state == Meeting::State::kGathering && meeting.arrivals == line.live_members;
  if (!is_gathered || std::ranges::count(mismatches_, id) > 0) return;
  meeting.state = Meeting::State::kRunning;
  meeting.started = engine_.now();
  ++running_;
  if (line.line.is_on_hosts) {
    SetTimer(Timer::kMeeting, id, TimeBetweenHosts(meeting.parts[0].leg.bytes));
  } else if (line.line.is_for_messages) {
    RunMessage(id);
  } else {
    RunCollective(id);
  }
}

void OpGraph::RunCollective(uint64_t id) {
  Meeting& meeting = meetings_.at(id);
  const LineState& line = lines_[meeting.line];
  const std::vector<int>& members = line.line.members;
  const Leg& first = meeting.parts[0].leg;
  CollectiveCall common{.spec = {.op = first.op}, .bytes = first.bytes};
  if (first.root) common.spec.root = cluster_.topology().device(ranks_[*first.root].device).id;
  meeting.calls = {common};
  const bool is_uneven = IsUneven(meeting);
  if (is_uneven) {
    meeting.calls.assign(members.size(), common);
    for (size_t i = 0; i < members.size(); ++i) {
      const Meeting::Part* part = meeting.PartOf(members[i]);
      const Leg& leg = part != nullptr ? part->leg : first;
      meeting.calls[i].spec.send_sizes = SizesByMember(leg.send_sizes, leg.bytes, members.size());
    }
  }
  std::vector<int> devices;
  devices.reserve(members.size());
  for (const int rank : members) devices.push_back(ranks_[rank].device);
  Rendezvous& rendezvous = cluster_.simulation().rendezvous;
  const Group* group = rendezvous.Intern(devices);
  for (size_t i = 0; i < devices.size() && meeting.state == Meeting::State::kRunning; ++i)
    rendezvous.Arrive({{devices[i], this, id}, group, &meeting.calls[is_uneven ? i : 0]},
                      line.channel);
}

void OpGraph::RunMessage(uint64_t id) {
  const Meeting& meeting = meetings_.at(id);
  const LineState& line = lines_[meeting.line];
  const int sender = ranks_[line.line.members[0]].device;
  const int receiver = ranks_[line.line.members[1]].device;
  const int64_t bytes = meeting.parts[0].leg.bytes;
  Messages& messages = cluster_.simulation().messages;
  messages.Post({{sender, this, id}, /*is_send=*/true, receiver, line.channel, bytes});
  if (meeting.state == Meeting::State::kRunning)
    messages.Post({{receiver, this, id}, /*is_send=*/false, sender, line.channel, bytes});
}

void OpGraph::Ended(uint64_t id, const Ending& ending) {
  // Every member is told, and the first counts.
  const auto found = meetings_.find(id);
  if (found == meetings_.end() || found->second.state != Meeting::State::kRunning) return;
  Meeting& meeting = found->second;
  if (ending.status.ok()) {
    meeting.state = Meeting::State::kEnding;
    SetTimer(Timer::kMeeting, id, Duration(0));
    return;
  }
  meeting.state = Meeting::State::kBroken;
  meeting.failure = ending.status;
  is_struck_ = true;
  --running_;
}

void OpGraph::EndMeeting(uint64_t id) {
  const Meeting meeting = std::move(meetings_.extract(id).mapped());
  LineState& line = lines_[meeting.line];
  line.open.erase(meeting.number);
  --running_;
  const Duration time(engine_.now() - meeting.started);
  if (!line.line.is_on_hosts) {
    const Meeting::Part& first = *std::ranges::min_element(meeting.parts, {}, &Meeting::Part::rank);
    const std::string op(line.line.is_for_messages ? "send" : NameOf(first.leg.op));
    CallTotal& total =
        totals_
            .calls[{first.place, op, first.leg.bytes, static_cast<int>(line.line.members.size())}];
    ++total.calls;
    total.time += time;
  }
  for (const Meeting::Part& part : meeting.parts) {
    if (part.arrived == kNever) continue;
    const Duration waited(meeting.started - part.arrived);
    totals_.usage[part.rank].waiting += waited;
    totals_.usage[part.rank].transferring += time;
    if (engine_.records_trace()) {
      engine_.Record(TraceEvent{ranks_[part.rank].device, line.line.name,
                                Cat(part.leg.text, " at ", part.place), Duration(part.arrived),
                                Duration(engine_.now()), waited});
    }
    EndLeg(part.rank, part.op);
  }
}

void OpGraph::EndLeg(int rank, OpId op) {
  if (!HasEnded(rank, op) && --NodeOf(rank, op).open == 0) End(rank, op);
}

void OpGraph::TimeOut(int rank, OpId op) {
  ranks_[rank].failures[op] = DescribeTimeout(*this, rank, op);
  is_struck_ = true;
  const OpNode& node = NodeOf(rank, op);
  for (size_t leg = 0; leg < node.meetings.size(); ++leg) {
    const LineState& line = lines_[node.op.legs[leg].line];
    const auto open = line.open.find(node.meetings[leg]);
    if (open == line.open.end()) continue;
    Meeting& meeting = meetings_.at(open->second);
    if (meeting.state != Meeting::State::kGathering) continue;
    meeting.state = Meeting::State::kBroken;
    meeting.failure = absl::DeadlineExceededError(Cat("rank ", rank, " has given up on it"));
  }
  End(rank, op);
}

void OpGraph::End(int rank, OpId op) {
  RankState& state = ranks_[rank];
  OpNode& node = NodeOf(rank, op);
  node.state = OpNode::State::kEnded;
  state.ends[op] = engine_.now();
  if (node.op.step) engine_.ReachStep(*node.op.step);
  for (const OpId next : std::exchange(node.dependants, {})) {
    if (!HasEnded(rank, next) && --NodeOf(rank, next).open == 0) ready_.emplace_back(rank, next);
  }
  on_end(rank, op);
  while (!keeps_history_ && !state.nodes.empty() &&
         state.nodes.front().state == OpNode::State::kEnded) {
    state.nodes.pop_front();
    ++state.first;
  }
  BeginReadyOps();
}

void OpGraph::SetTimer(Timer timer, uint64_t subject, Duration delay) {
  const uint64_t tag = (subject << kTimerBits) | static_cast<uint64_t>(timer);
  engine_.After(delay.count(), Who(Actor::kProgram, tag), this, tag);
}

bool OpGraph::Wants(uint64_t tag) const {
  const auto [rank, op] = OpOfSubject(tag >> kTimerBits);
  const bool is_deadline = static_cast<Timer>(tag % (1 << kTimerBits)) == Timer::kDeadline;
  return !is_abandoned_ && (!is_deadline || !HasEnded(rank, op));
}

void OpGraph::Fire(uint64_t tag) {
  const auto [rank, op] = OpOfSubject(tag >> kTimerBits);
  switch (static_cast<Timer>(tag % (1 << kTimerBits))) {
    case Timer::kPause:
      --running_;
      End(rank, op);
      break;
    case Timer::kDeadline:
      TimeOut(rank, op);
      break;
    case Timer::kMeeting:
      EndMeeting(tag >> kTimerBits);
      break;
  }
}

}  // namespace podsim::ranks
