// A program has no streams. So each op becomes an async one, after waits for the ops that it names.
// A wait holds back all that follows it, and so the ops go in the order in which they began. Those
// that never began go last.
#include "podsim/fakes/ranks/plain_programs.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>
#include <vector>

#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/runtime/json/collective_json.h"

namespace podsim::ranks {
namespace {

class ProgramWriter {
 public:
  explicit ProgramWriter(const OpGraph& graph)
      : graph_(graph), absent_calls_(graph.ranks().size()) {}

  std::string Write() {
    std::map<std::string, std::vector<int>> ids_by_program;
    for (const bool is_live : {true, false}) {
      for (int rank = 0; rank < std::ssize(graph_.ranks()); ++rank) {
        if (graph_.ranks()[rank].is_live != is_live) continue;
        ids_by_program[is_live ? LiveProgram(rank) : AbsentProgram(rank)].push_back(IdOf(rank));
      }
    }
    std::map<std::vector<int>, const std::string*> in_order;
    for (const auto& [program, ids] : ids_by_program) in_order[ids] = &program;
    JsonWriter out;
    out.BeginObject();
    for (const auto& [ids, program] : in_order) out.Key(Join(ids, ",")).Raw(*program);
    return out.EndObject().Take();
  }

 private:
  int IdOf(int rank) const {
    return graph_.cluster().topology().device(graph_.ranks()[rank].device).id.value();
  }

  void WriteMembers(const std::vector<int>& ranks, JsonWriter& out) const {
    std::vector<int> ids;
    ids.reserve(ranks.size());
    for (const int rank : ranks) ids.push_back(IdOf(rank));
    if (ids != all_ids_) out.Member("group", ids);
  }

  // The members of an op's object.
  void WriteLeg(int rank, const Leg& leg, JsonWriter& out) const {
    const CallLine& line = graph_.lines()[leg.line].line;
    const int64_t elements = leg.bytes / SizeOf(leg.dtype);
    out.Member("channel", leg.line);
    if (line.is_for_messages) {
      const bool is_send = line.members[0] == rank;
      out.Member("op", is_send ? "send" : "recv")
          .Member(is_send ? "to" : "from", IdOf(line.members[is_send ? 1 : 0]));
      out.Member("bytes", leg.bytes);
      return;
    }
    const CollectiveSpec spec{.op = leg.op};
    out.Member("op", NameOf(leg.op));
    WriteMembers(line.members, out);
    if (leg.op == CollectiveOp::kBarrier) return;
    if (spec.reduces()) out.Member("reduce", kReductionNames.at(static_cast<size_t>(leg.reduce)));
    if (leg.root) out.Member("root", IdOf(*leg.root));
    if (!leg.send_sizes.empty()) {
      out.Member("send_sizes", leg.send_sizes).Member("recv_sizes", leg.recv_sizes);
    } else if (leg.op == CollectiveOp::kAllReduce || leg.op == CollectiveOp::kBroadcast) {
      out.Member("shape", std::vector{elements}).Member("dtype", NameOf(leg.dtype));
    } else {
      out.Member("bytes", leg.bytes);
    }
  }

  void WriteOp(int rank, const OpNode& node, const std::string& handle, JsonWriter& out) const {
    const RankOp& op = node.op;
    out.BeginObject();
    if (op.kind != RankOp::Kind::kCall) {
      out.Member("op", "compute").Member("time", ToNanoseconds(op.time));
    } else if (op.legs.size() == 1) {
      WriteLeg(rank, op.legs[0], out);
    } else {
      out.Member("op", "group").Key("body").BeginArray();
      for (const Leg& leg : op.legs) {
        WriteLeg(rank, leg, out.BeginObject());
        out.EndObject();
      }
      out.EndArray();
    }
    out.Member("async", handle).EndObject();
  }

  // By op: those that must have ended before it, the host's own waits among them.
  std::vector<std::vector<OpId>> PredecessorsOf(int rank) const {
    std::vector<std::vector<OpId>> predecessors;
    std::vector<OpId> of_host;
    for (const OpNode& node : graph_.ranks()[rank].nodes) {
      if (!node.host_after.empty()) of_host = node.host_after;
      predecessors.push_back(node.op.after);
      predecessors.back().insert(predecessors.back().end(), of_host.begin(), of_host.end());
    }
    return predecessors;
  }

  std::string LiveProgram(int rank) {
    const std::deque<OpNode>& nodes = graph_.ranks()[rank].nodes;
    PODSIM_CHECK(graph_.ranks()[rank].first == 0);
    const std::vector<std::vector<OpId>> predecessors = PredecessorsOf(rank);
    std::vector<OpId> order(nodes.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](OpId op) { return nodes[op].began; });
    const auto handle = [&](OpId op) { return Cat(nodes[op].op.place, " #", op); };

    // An op is open from when it is written until it is waited for.
    std::vector<bool> is_open(nodes.size());
    JsonWriter out;
    out.BeginArray();
    for (const OpId op : order) {
      for (const OpId earlier : predecessors[op]) {
        if (is_open[earlier])
          out.BeginObject().Member("op", "wait").Member("name", handle(earlier)).EndObject();
        is_open[earlier] = false;
      }
      WriteOp(rank, nodes[op], handle(op), out);
      is_open[op] = true;
      NoteForAbsentMembers(rank, nodes[op]);
    }
    return out.EndArray().Take();
  }

  void NoteForAbsentMembers(int rank, const OpNode& node) {
    const auto is_live = [&](int member) { return graph_.ranks()[member].is_live; };
    for (size_t leg = 0; leg < node.op.legs.size(); ++leg) {
      const int line = node.op.legs[leg].line;
      const std::vector<int>& members = graph_.lines()[line].line.members;
      if (*std::ranges::find_if(members, is_live) != rank) continue;
      for (const int member : members) {
        if (!is_live(member))
          absent_calls_[member].emplace_back(node.began, line, node.meetings[leg],
                                             &node.op.legs[leg]);
      }
    }
  }

  std::string AbsentProgram(int rank) {
    std::ranges::sort(absent_calls_[rank]);
    JsonWriter out;
    out.BeginArray();
    for (const auto& [began, line, number, leg] : absent_calls_[rank]) {
      WriteLeg(rank, *leg, out.BeginObject());
      out.Member("async", "untraced").EndObject();
    }
    return out.EndArray().Take();
  }

  const OpGraph& graph_;
  const std::vector<int> all_ids_ = graph_.cluster().topology().ids();
  // By rank: when each call began, its line, its number there, and a live member's leg.
  std::vector<std::vector<std::tuple<Picos, int, int64_t, const Leg*>>> absent_calls_;
};

}  // namespace

std::string PlainProgramsOf(const OpGraph& graph) { return ProgramWriter(graph).Write(); }

}  // namespace podsim::ranks
