#include "podsim/sim/hlo/syntax/participants.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/hlo/syntax/attributes.h"
#include "podsim/sim/hlo/syntax/scanner.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/sharding/sharding.h"

namespace podsim {
namespace {

// What the numbers in an op's groups are: XLA's CollectiveOpGroupMode.
enum class Mode : uint8_t { kReplicas, kPartitions, kReplicasWithAllPartitions, kPositions };

Mode ModeOf(const HloInstruction& op) {
  if (!op.Find("channel_id")) return Mode::kReplicas;
  if (op.Find("use_global_device_ids") == "true") return Mode::kPositions;
  const std::string_view opcode = CollectiveOpcode(op.opcode);
  const bool could_be_global =
      opcode == "all-reduce" || opcode == "all-gather" || opcode == "reduce-scatter";
  return could_be_global ? Mode::kReplicasWithAllPartitions : Mode::kPartitions;
}

// 0 for a sharding that does not show how many there are.
int64_t DevicesInSharding(const HloSyntax& module, const HloInstruction& op) {
  const std::string_view text = op.Find("sharding").value_or("");
  if (text.starts_with("{mesh[")) {
    const absl::StatusOr<Sharding> named = Sharding::Parse(text);
    return named.ok() ? std::ssize(named->devices()) : 0;
  }
  HloScanner grid(TextAfter(text, "devices").value_or(""), module.file, op.line);
  return grid.Take("[") ? Product(grid.IntegersUntil("]")) : 0;
}

// One more than the highest member.
int64_t DevicesInGroups(const DeviceGroups& groups) {
  int64_t count = 0;
  for (const std::vector<int>& group : groups) {
    for (const int member : group) count = std::max(count, int64_t{member} + 1);
  }
  return count;
}

// How many of each the instructions name. 0 is none.
struct Evidence {
  void Add(const HloSyntax& module, const HloInstruction& op) {
    partitions = std::max(partitions, DevicesInSharding(module, op));
    uses_partitions |= op.opcode == "partition-id";
    uses_replicas |= op.opcode == "replica-id";
    const bool is_collective = !CollectiveOpcode(op.opcode).empty();
    if (!is_collective && op.opcode != "send" && op.opcode != "recv") return;
    const HloAttributes attributes(module, op);
    const std::optional<DeviceGroups> pairs = attributes.Pairs();
    if (!pairs && !is_collective) return;
    const int64_t named = DevicesInGroups(pairs ? *pairs : attributes.Groups());
    const Mode mode = ModeOf(op);
    uses_replicas |= mode == Mode::kReplicas;
    uses_partitions |= mode != Mode::kReplicas;
    switch (mode) {
      case Mode::kReplicas:
      case Mode::kReplicasWithAllPartitions:
        replicas = std::max(replicas, named);
        break;
      case Mode::kPartitions:
        partitions = std::max(partitions, named);
        break;
      case Mode::kPositions:
        positions = std::max(positions, named);
        break;
    }
  }

  int64_t replicas = 0;
  int64_t partitions = 0;
  int64_t positions = 0;
  bool uses_replicas = false;
  bool uses_partitions = false;
};

struct GroupRange {
  // A group's members are below this.
  int limit = 0;
  // Groups of replicas are repeated in each partition, and the other way about.
  int copies = 1;
};

GroupRange RangeOf(Mode mode, const HloDevices& devices) {
  switch (mode) {
    case Mode::kReplicas:
      return {.limit = devices.replicas, .copies = devices.partitions};
    case Mode::kPartitions:
      return {.limit = devices.partitions, .copies = devices.replicas};
    case Mode::kReplicasWithAllPartitions:
      return {.limit = devices.replicas};
    case Mode::kPositions:
      break;
  }
  return {.limit = devices.count()};
}

void AppendPositions(Mode mode, int member, int copy, int partitions, std::vector<int>& positions) {
  switch (mode) {
    case Mode::kReplicas:
      positions.push_back((member * partitions) + copy);
      break;
    case Mode::kPartitions:
      positions.push_back((copy * partitions) + member);
      break;
    case Mode::kReplicasWithAllPartitions:
      for (int partition = 0; partition < partitions; ++partition)
        positions.push_back((member * partitions) + partition);
      break;
    case Mode::kPositions:
      positions.push_back(member);
      break;
  }
}

}  // namespace

std::string_view CollectiveOpcode(std::string_view opcode) {
  constexpr std::string_view kStart = "-start";
  if (opcode.ends_with(kStart)) opcode.remove_suffix(kStart.size());
  for (const std::string_view known :
       {"all-reduce", "all-gather", "reduce-scatter", "all-to-all", "ragged-all-to-all",
        "collective-permute", "collective-broadcast", "collective-reduce"}) {
    if (opcode == known) return known;
  }
  return {};
}

HloDevices HloDevices::Of(const HloSyntax& module, int offered) {
  Evidence seen;
  for (const HloComputation& computation : module.computations) {
    for (const HloInstruction& op : computation.instructions) seen.Add(module, op);
  }
  const HloAttributes header(module, module.header);
  int64_t replicas = header.Integer("replica_count", seen.replicas);
  int64_t partitions = header.Integer(
      "num_partitions", std::max(seen.partitions, seen.positions / std::max<int64_t>(replicas, 1)));
  if (partitions == 0 && seen.uses_partitions)
    partitions = offered / std::max<int64_t>(replicas, 1);
  if (replicas == 0 && partitions == 0 && seen.uses_replicas) replicas = offered;
  replicas = std::max<int64_t>(replicas, 1);
  partitions = std::max<int64_t>(partitions, 1);
  if (SaturatingMultiply(replicas, partitions) > limits::kDevices)
    header.Fail(Cat("it has more devices than the limit of ", limits::kDevices));
  return {static_cast<int>(replicas), static_cast<int>(partitions)};
}

DeviceGroups HloDevices::Positions(const HloSyntax& module, const HloInstruction& op,
                                   DeviceGroups groups) const {
  const Mode mode = ModeOf(op);
  const auto [limit, copies] = RangeOf(mode, *this);
  if (groups.empty()) groups = {CountUp(limit)};
  DeviceGroups positions;
  for (int copy = 0; copy < copies; ++copy) {
    for (const std::vector<int>& group : groups) {
      std::vector<int>& members = positions.emplace_back();
      for (const int member : group) {
        if (member >= limit)
          module.Fail(
              op, Cat("it names ", member, ", and the module has ", Counted(replicas, "replica"),
                      " of ", Counted(partitions, "partition")));
        AppendPositions(mode, member, copy, partitions, members);
      }
    }
  }
  return positions;
}

}  // namespace podsim
