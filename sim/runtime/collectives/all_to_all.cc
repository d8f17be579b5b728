#include "podsim/sim/runtime/collectives/all_to_all.h"

#include <optional>
#include <utility>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/runtime/collectives/link_loads.h"
#include "podsim/sim/runtime/collectives/switched_loads.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {
namespace {

ExchangeSize SizeOfAllToAll(int64_t members, int64_t bytes) {
  const int64_t block = CeilDivide(bytes, members);
  return {.bytes = SaturatingMultiply(block, members),
          .kept_bytes = block,
          .peers = static_cast<int>(members) - 1};
}

// Routes in dimension order load each link just as relaying the blocks axis by axis does, and that
// takes only a transfer for each pair on a line.
void AddRelayedLoads(Grid grid, const std::vector<int>& members, double block, LinkLoads& loads) {
  grid.lanes.resize(1);
  Schedule relays{.members = static_cast<int>(members.size())};
  AddGridStages(CollectiveOp::kAllToAll, std::move(grid), relays);
  for (const auto& stage : relays.stages) {
    loads.BeginRelay();
    for (const TransferPattern& pattern : stage()) {
      for (const Edge& edge : pattern.edges)
        loads.AddSplitTransfer(members[edge.from], members[edge.to],
                               block * static_cast<double>(edge.slots()));
    }
  }
}

absl::Status AddAllToAllLoads(const std::vector<int>& members, double block, Engine& engine,
                              LinkLoads& loads) {
  const TopologySpec& machine = engine.topology().spec();
  if (machine.routing != Routing::kDimensionOrder)
    return AddSwitchedAllToAll(members, block, engine, loads);
  // Crossing one axis at a time would never take a twist's short cuts.
  std::optional<Grid> grid =
      machine.twisted ? std::nullopt : GridOf(Algorithm::kTorus, members, engine);
  int64_t peers = std::ssize(members);
  if (grid) {
    peers = 0;
    for (const Grid::Axis& axis : grid->axes) peers += axis.size;
  }
  if (peers * std::ssize(members) > limits::kTransfers) {
    return Refuse(Reason::kLimitExceeded, "an all_to_all of these ", members.size(),
                  " devices passes the limit of ", limits::kTransfers,
                  " different transfers\n  Choose another algorithm, or smaller groups.");
  }
  if (grid) {
    AddRelayedLoads(*std::move(grid), members, block, loads);
    return absl::OkStatus();
  }
  for (const int from : members) {
    for (const int to : members) loads.AddSplitTransfer(from, to, block);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Schedule> MakeAllToAll(const std::vector<int>& members, int64_t bytes,
                                      Engine& engine) {
  const int64_t count = std::ssize(members);
  const ExchangeSize size = SizeOfAllToAll(count, bytes);
  LinkLoads loads(engine);
  PODSIM_RETURN_IF_ERROR(
      AddAllToAllLoads(members, static_cast<double>(size.kept_bytes), engine, loads));
  Schedule schedule{.algorithm = "direct", .members = static_cast<int>(count)};
  // The stages only move the values, which come out the same by either way.
  const bool can_list_pairs = count * count <= limits::kTransfersAtOnce;
  const Algorithm mover = can_list_pairs ? Algorithm::kDirect : Algorithm::kHalvingDoubling;
  AddGridStages(CollectiveOp::kAllToAll, *GridOf(mover, members, engine), schedule);
  Pipeline pipeline = loads.ToPipeline(size);
  pipeline.bulk->everyone = members;
  schedule.TimeBy(std::move(pipeline));
  return schedule;
}

absl::StatusOr<Demand> AllToAllDemand(const std::vector<int>& members, Engine& engine) {
  LinkLoads loads(engine);
  PODSIM_RETURN_IF_ERROR(AddAllToAllLoads(members, /*block=*/1, engine, loads));
  return loads.ToDemand(SizeOfAllToAll(std::ssize(members), std::ssize(members)));
}

}  // namespace podsim
