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
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/sharding/sharding.h"
#include "podsim/sim/sharding/xla/xla_scanner.h"

namespace podsim {
namespace {

// What the numbers in an op's groups are.
enum class Mode : uint8_t { kReplicas, kPartitions, kReplicasWithAllPartitions, kPositions };

Mode ModeOf(const HloInstruction& op) {
  if (!op.Find("channel_id")) return Mode::kReplicas;
  if (op.Find("use_global_device_ids") == "true") return Mode::kPositions;
  const std::string_view opcode = CollectiveOpcode(op.opcode);
  const bool could_be_global =
      opcode == "all-reduce" || opcode == "all-gather" || opcode == "reduce-scatter";
  return could_be_global ? Mode::kReplicasWithAllPartitions : Mode::kPartitions;
}

int64_t DevicesInSharding(std::string_view text) {
  if (text.starts_with("{mesh[")) {
    const absl::StatusOr<Sharding> named = Sharding::Parse(text);
    return named.ok() ? std::ssize(named->devices()) : 0;
  }
  XlaScanner scanner(TextAfter(text, "devices").value_or(""));
  const absl::StatusOr<Shape> grid = scanner.List("[", "]");
  return grid.ok() ? Product(*grid) : 0;
}

// How many of each the instructions name. 0 is none.
struct Evidence {
  void Add(const HloSyntax& module, const HloInstruction& op) {
    partitions = std::max(partitions, DevicesInSharding(op.Find("sharding").value_or("")));
    uses_partitions |= op.opcode == "partition-id";
    uses_replicas |= op.opcode == "replica-id";
    if (CollectiveOpcode(op.opcode).empty() && op.opcode != "send" && op.opcode != "recv") return;
    const HloAttributes attributes(module, op);
    const std::optional<DeviceGroups> pairs = attributes.Pairs();
    if (!pairs && CollectiveOpcode(op.opcode).empty()) return;
    const Mode mode = ModeOf(op);
    (mode == Mode::kReplicas ? uses_replicas : uses_partitions) = true;
    int64_t& count =
        mode == Mode::kPositions ? positions : (mode == Mode::kPartitions ? partitions : replicas);
    for (const std::vector<int>& group : pairs ? *pairs : attributes.Groups()) {
      for (const int member : group) count = std::max(count, int64_t{member} + 1);
    }
  }

  int64_t replicas = 0;
  int64_t partitions = 0;
  int64_t positions = 0;
  bool uses_replicas = false;
  bool uses_partitions = false;
};

}  // namespace

std::string_view CollectiveOpcode(std::string_view opcode) {
  if (opcode.ends_with("-start")) opcode.remove_suffix(6);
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
  const int limit =
      mode == Mode::kPositions ? count() : (mode == Mode::kPartitions ? partitions : replicas);
  if (groups.empty()) groups = {CountUp(limit)};
  const int copies =
      mode == Mode::kReplicas ? partitions : (mode == Mode::kPartitions ? replicas : 1);
  DeviceGroups positions;
  for (int copy = 0; copy < copies; ++copy) {
    for (const std::vector<int>& group : groups) {
      std::vector<int>& members = positions.emplace_back();
      for (const int member : group) {
        if (member >= limit)
          module.Fail(
              op, Cat("it names ", member, ", and the module has ", Counted(replicas, "replica"),
                      " of ", Counted(partitions, "partition")));
        if (mode == Mode::kPositions) members.push_back(member);
        if (mode == Mode::kReplicas) members.push_back((member * partitions) + copy);
        if (mode == Mode::kPartitions) members.push_back((copy * partitions) + member);
        for (int i = 0; mode == Mode::kReplicasWithAllPartitions && i < partitions; ++i)
          members.push_back((member * partitions) + i);
      }
    }
  }
  return positions;
}

}  // namespace podsim
