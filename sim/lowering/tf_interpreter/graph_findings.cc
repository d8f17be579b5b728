#include "podsim/sim/lowering/tf_interpreter/graph_findings.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/lowering/tf_interpreter/node_runner.h"
#include "podsim/sim/model/dtype.h"

namespace podsim {
namespace {

constexpr int64_t kMostSearched = int64_t{1} << 27;

// Searches back along the graph's own edges.
class Ancestry {
 public:
  explicit Ancestry(const GraphTrace& trace) : trace_(trace), searches_(trace.ops.size(), -1) {}

  // One of `rivals`, which are sorted, that does not come before the op.
  std::optional<int> FindUnordered(int op, const std::vector<int>& rivals) {
    if (rivals.empty()) return std::nullopt;
    ++search_;
    std::vector<int> open = {op};
    searches_[op] = search_;
    while (!open.empty()) {
      const Numbers& after = trace_.ops[open.back()].after;
      open.pop_back();
      work += std::ssize(after);
      for (const int earlier : after) {
        // Ops are numbered in order, so no rival lies behind one that is before them all.
        if (earlier < rivals[0] || searches_[earlier] == search_) continue;
        searches_[earlier] = search_;
        open.push_back(earlier);
      }
    }
    const auto rival = std::find_if(rivals.begin(), rivals.end(),
                                    [&](int other) { return searches_[other] != search_; });
    return rival == rivals.end() ? std::nullopt : std::optional(*rival);
  }

  int64_t work = 0;

 private:
  const GraphTrace& trace_;
  std::vector<int> searches_;
  int search_ = 0;
};

const char* PathKindOf(TraceOp::Kind kind) {
  switch (kind) {
    case TraceOp::Kind::kCompute:
      return "compute";
    case TraceOp::Kind::kTransfer:
      return "transfer";
    case TraceOp::Kind::kCollective:
      break;
  }
  return "collective";
}

// The share of a tensor's largest element by which sums in two orders may differ.
}  // namespace

// A read must come after the variable's last write, and a write after that and every read since.
void FindRaces(const Interpretation& run, GraphResult& result) {
  Ancestry ancestry(run.trace);
  for (const GraphVariable& variable : run.variables) {
    std::vector<int> last_write;
    std::vector<int> since_write;
    for (const auto& [op, writes] : variable.accesses) {
      if (ancestry.work > kMostSearched) {
        result.warnings.emplace_back("the graph is too large to search every variable for races");
        result.may_have_more_races = true;
        return;
      }
      if (const std::optional<int> rival =
              ancestry.FindUnordered(op, writes ? since_write : last_write)) {
        const GraphRace& race = result.races.emplace_back(
            GraphRace{variable.name, run.trace.ops[*rival].name, run.trace.ops[op].name});
        result.warnings.push_back(Cat("race: nothing orders ", Quoted(race.first), " and ",
                                      Quoted(race.second), ", and one of them writes the variable ",
                                      Quoted(race.variable),
                                      ". This run took them in that order."));
        break;
      }
      if (writes) {
        last_write = {op};
        since_write.clear();
      }
      since_write.push_back(op);
    }
  }
}

// Each op is caused by whichever ended last of those that it follows and the kernel before it on
// its device. The path goes back along the causes from the op that ended last of all.
std::vector<PathStep> FindCriticalPath(const GraphTrace& trace, const TraceCode& code,
                                       const std::vector<Tally>& tallies, Picos start) {
  // An op that takes no time ends with the last of those that it follows.
  std::vector<Picos> ends(trace.ops.size());
  std::vector<int> causes(trace.ops.size(), -1);
  const auto end_of = [&](int op) {
    return tallies[op].count > 0 ? tallies[op].last_end - start : ends[op];
  };
  int last = -1;
  for (int op = 0; op < std::ssize(ends); ++op) {
    const TraceOp& own = trace.ops[op];
    const auto consider = [&](int other) {
      if (other >= 0 && (causes[op] < 0 || end_of(other) > end_of(causes[op]))) causes[op] = other;
    };
    for (const int other : own.after) consider(other);
    for (const int other : own.follows) consider(other);
    consider(code.kernel_before[op]);
    ends[op] = causes[op] < 0 ? 0 : end_of(causes[op]);
    if (last < 0 || end_of(op) > end_of(last)) last = op;
  }
  std::vector<PathStep> path;
  for (int op = last; op >= 0; op = causes[op]) {
    const TraceOp& own = trace.ops[op];
    if (tallies[op].count == 0) continue;

    path.push_back(
        {own.name, PathKindOf(own.kind), own.device, Duration(ends[op]), Duration(end_of(op))});
  }
  std::reverse(path.begin(), path.end());
  return path;
}

}  // namespace podsim
