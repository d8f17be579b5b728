// A rank is held up by the meetings at which it has arrived. Each waits for members that have not
// made the call, or whose call is queued behind another op. Those waits make the graph from which
// the runtime's own report finds the ranks at fault.
#include "podsim/fakes/ranks/hang_report.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "podsim/fakes/ranks/agreement.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/refusal_details.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/runtime/simulation/deadlock.h"

namespace podsim::ranks {
namespace {

// NCCL_BUFFSIZE, by default.
constexpr int64_t kNcclBufferBytes = int64_t{4} << 20;
constexpr size_t kMostEntries = 16;
constexpr size_t kMostCallsOfARank = 3;

std::string NameRanks(const std::vector<int>& ranks) {
  return Cat(ranks.size() == 1 ? "rank " : "ranks ", Ranges(ranks));
}

std::string AtPlaceIfKnown(const std::string& place) {
  return place.empty() ? "" : Cat(" at ", place);
}

std::string DescribeCall(const OpGraph& graph, const Meeting::Part& part) {
  return Cat(part.leg.text, " on ", graph.lines()[part.leg.line].line.name,
             AtPlaceIfKnown(part.place));
}

struct Absentees {
  std::vector<int> never_called;
  // Their call is behind another op.
  std::vector<int> queued;
};

Absentees AbsenteesOf(const OpGraph& graph, const Meeting& meeting) {
  std::map<int, bool> has_arrived;
  for (const Meeting::Part& part : meeting.parts) has_arrived[part.rank] = part.arrived != kNever;
  Absentees absent;
  for (const int rank : graph.lines()[meeting.line].line.members) {
    const auto part = has_arrived.find(rank);
    if (part == has_arrived.end() && graph.ranks()[rank].is_live)
      absent.never_called.push_back(rank);
    if (part != has_arrived.end() && !part->second) absent.queued.push_back(rank);
  }
  std::ranges::sort(absent.never_called);
  std::ranges::sort(absent.queued);
  return absent;
}

std::string DescribeAbsentees(const OpGraph& graph, const Meeting& meeting) {
  if (meeting.state == Meeting::State::kBroken)
    return Cat("cannot end: ", meeting.failure.message());
  const auto [never_called, queued] = AbsenteesOf(graph, meeting);
  std::vector<std::string> parts;
  if (!never_called.empty())
    parts.push_back(Cat(NameRanks(never_called), ", which ",
                        never_called.size() == 1 ? "has" : "have", " not made the call"));
  if (!queued.empty()) {
    const Meeting::Part& first = *meeting.PartOf(queued[0]);
    parts.push_back(Cat(NameRanks(queued), ", whose ", first.leg.text, AtPlaceIfKnown(first.place),
                        " is queued behind earlier work"));
  }
  return parts.empty() ? "is still running" : Cat("waits for ", Join(parts, ", and for "));
}

bool IsSmallSend(const OpGraph& graph, const Meeting::Part& part) {
  const CallLine& line = graph.lines()[part.leg.line].line;
  return line.is_for_messages && !line.is_on_hosts && line.members[0] == part.rank &&
         part.leg.bytes <= kNcclBufferBytes;
}

class HangReport {
 public:
  HangReport(const OpGraph& graph, const std::vector<std::string>& hosts)
      : graph_(graph), hosts_(hosts) {
    for (int rank = 0; rank < std::ssize(graph.ranks()); ++rank) rank_of_id_[IdOf(rank)] = rank;
    for (const auto& [id, meeting] : graph.meetings()) AddMeeting(meeting);
  }

  absl::Status Make() const {
    Engine& engine = graph_.cluster().simulation().engine;
    const absl::Status of_devices = ReportDeadlock(engine, stalled_);
    std::vector<int> blamed;
    for (const int id : DevicesOf(of_devices)) blamed.push_back(rank_of_id_.at(id));
    std::ranges::sort(blamed);
    const std::vector<BlockedDevice> cycle = CycleOf(of_devices);
    const bool may_finish = std::ranges::any_of(small_senders_, [&](int rank) {
      return cycle.empty() || std::ranges::binary_search(blamed, rank);
    });

    std::string message = Cat(may_finish ? "may hang" : "deadlock", ": ",
                              Cause(blamed, !cycle.empty()), Entries(blamed));
    if (may_finish) {
      Append(message, "\n  A send of up to ", FormatBytes(kNcclBufferBytes),
             " can fit into NCCL's buffer, and then ends "
             "before it is received. So a real run may finish, but NCCL does not promise that, and "
             "a larger send hangs.");
    }
    std::vector<int> ids;
    ids.reserve(blamed.size());
    for (const int rank : blamed) ids.push_back(IdOf(rank));
    return WithCycle(Refusal(Reason::kDeadlock, message, ids), cycle);
  }

 private:
  int DeviceOf(int rank) const { return graph_.ranks()[rank].device; }
  int IdOf(int rank) const { return graph_.cluster().topology().device(DeviceOf(rank)).id.value(); }

  void AddMeeting(const Meeting& meeting) {
    if (meeting.arrivals == 0) return;
    const auto [never_called, queued] = AbsenteesOf(graph_, meeting);
    const std::string waits = DescribeAbsentees(graph_, meeting);
    StalledOp& stalled = stalled_.emplace_back();
    for (const auto* ranks : {&never_called, &queued}) {
      for (const int rank : *ranks) stalled.missing.push_back(DeviceOf(rank));
    }
    for (const Meeting::Part& part : meeting.parts) {
      if (part.arrived == kNever || graph_.HasEnded(part.rank, part.op)) continue;
      stalled.waiting.emplace_back(DeviceOf(part.rank), DescribeCall(graph_, part));
      calls_[part.rank].push_back(Cat(DescribeCall(graph_, part), " ", waits));
      if (IsSmallSend(graph_, part)) small_senders_.push_back(part.rank);
    }
    if (stalled.waiting.empty()) stalled_.pop_back();
  }

  static std::string Cause(const std::vector<int>& blamed, bool is_cycle) {
    if (blamed.empty()) return "every rank waits, and nothing is left that could end a wait";
    if (is_cycle) return Cat(NameRanks(blamed), " wait for each other");
    return Cat(NameRanks(blamed), blamed.size() == 1 ? " never makes" : " never make",
               " a call that others wait for");
  }

  std::string StateOf(int rank) const {
    std::string state = hosts_[rank];
    const auto calls = calls_.find(rank);
    if (calls == calls_.end()) return state;
    for (const std::string& call : absl::MakeSpan(calls->second).subspan(0, kMostCallsOfARank))
      Append(state, "\n    ", call);
    if (calls->second.size() > kMostCallsOfARank)
      Append(state, "\n    and ", calls->second.size() - kMostCallsOfARank, " more calls");
    return state;
  }

  // One for each set of ranks in the same state, and those at fault first.
  std::string Entries(const std::vector<int>& blamed) const {
    std::map<std::string, std::vector<int>> by_state;
    for (int rank = 0; rank < std::ssize(hosts_); ++rank) {
      if (graph_.ranks()[rank].is_live) by_state[StateOf(rank)].push_back(rank);
    }
    std::map<std::pair<bool, int>, std::string> entries;
    for (const auto& [state, ranks] : by_state)
      entries[{!std::ranges::binary_search(blamed, ranks[0]), ranks[0]}] =
          Cat(NameRanks(ranks), ": ", state);
    std::string text;
    size_t shown = 0;
    for (const auto& [order, entry] : entries) {
      if (shown++ < kMostEntries) Append(text, "\n  ", entry);
    }
    if (shown > kMostEntries) Append(text, "\n  and ", shown - kMostEntries, " more");
    return text;
  }

  const OpGraph& graph_;
  const std::vector<std::string>& hosts_;
  std::map<int, int> rank_of_id_;
  std::vector<StalledOp> stalled_;
  // By rank: a sentence for each call that holds it up.
  std::map<int, std::vector<std::string>> calls_;
  std::vector<int> small_senders_;
};

}  // namespace

absl::Status ReportHang(const OpGraph& graph, const std::vector<std::string>& hosts) {
  return HangReport(graph, hosts).Make();
}

absl::Status ReportMismatch(const OpGraph& graph, const Meeting& meeting) {
  const CallLine& line = graph.lines()[meeting.line].line;
  const std::vector<int> blamed = OddOnesOut(meeting, line);
  std::map<std::string, std::set<int>> by_call;
  for (const Meeting::Part& part : meeting.parts)
    by_call[Cat(part.leg.text, AtPlaceIfKnown(part.place))].insert(part.rank);
  std::map<std::pair<bool, int>, std::string> entries;
  for (const auto& [call, ranks] : by_call) {
    const int first = *ranks.begin();
    entries[{!std::ranges::binary_search(blamed, first), first}] =
        Cat(NameRanks({ranks.begin(), ranks.end()}), ": ", call);
  }
  std::vector<std::string> lines;
  for (auto& [order, entry] : entries) lines.push_back(std::move(entry));
  std::vector<int> ids;
  ids.reserve(blamed.size());
  for (const int rank : blamed)
    ids.push_back(graph.cluster().topology().device(graph.ranks()[rank].device).id.value());
  return Refusal(Reason::kCollectiveMismatch,
                 Cat("mismatch: ", NameRanks(blamed), blamed.size() == 1 ? " differs" : " differ",
                     " in a call on ", line.name,
                     ". A real run would hang, crash or get wrong values.", SomeLines(lines)),
                 ids);
}

std::string DescribeTimeout(const OpGraph& graph, int rank, OpId op) {
  const OpNode& node = graph.node(rank, op);
  const std::string timed_out = Cat(" timed out after ", FormatTime(node.op.timeout.value()));
  for (const auto& [id, meeting] : graph.meetings()) {
    const Meeting::Part* part = meeting.PartOf(rank);
    if (part != nullptr && part->op == op)
      return Cat(DescribeCall(graph, *part), timed_out, ". It ", DescribeAbsentees(graph, meeting));
  }
  return Cat(node.op.name, AtPlaceIfKnown(node.op.place), timed_out);
}

}  // namespace podsim::ranks
