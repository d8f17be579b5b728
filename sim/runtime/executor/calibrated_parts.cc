#include "podsim/sim/runtime/executor/calibrated_parts.h"

#include <algorithm>
#include <map>
#include <utility>

#include "podsim/sim/runtime/calibration.h"

namespace podsim {
namespace {

// Each stretch is looked at again only for a device that differs from the last one to run it.
std::optional<bool> AreKernelsCalibrated(const LoadedCode& loaded, const Topology& topology) {
  const ProgramCode& code = *loaded.code;
  std::optional<bool> are_calibrated;
  absl::flat_hash_map<int, const DeviceFigures*> last_by_stretch;
  for (const int device : loaded.devices) {
    const ProgramCode::Stretch& stretch = code.stretches[device];
    if (stretch.empty()) continue;
    const DeviceFigures& figures = topology.device(device).figures;
    const DeviceFigures* last = std::exchange(last_by_stretch[stretch.begin], &figures);
    if (last != nullptr && *last == figures) continue;
    for (int pc = stretch.begin; pc < stretch.end; ++pc) {
      if (!code.instructions[pc].is<instr::Compute>()) continue;
      const KernelCost& kernel =
          code.kernels[code.instructions[pc].as<instr::Compute>().kernel].cost;
      if (!kernel.IsCalibratedOn(figures)) return false;
      if (!kernel.time) are_calibrated = true;
    }
  }
  return are_calibrated;
}

// Empty if some member has no id.
std::optional<DeviceGroups> IdsOfGrouping(const ProgramCode& code, int grouping,
                                          const Topology& topology) {
  if (grouping == ProgramCode::kEveryDevice) return DeviceGroups();
  DeviceGroups groups = code.groupings[grouping];
  if (!code.dialect.groups_by_index) return groups;
  for (std::vector<int>& group : groups) {
    for (int& member : group) {
      const std::optional<int> id = topology.device(member).id;
      if (!id) return std::nullopt;
      member = *id;
    }
  }
  return groups;
}

std::optional<bool> AreCollectivesCalibrated(const ProgramCode& code, const Topology& topology) {
  std::optional<bool> are_calibrated;
  // The last call of each op and grouping that was found to be.
  std::map<std::pair<CollectiveOp, int>, const CollectiveSpec*> known;
  for (const ProgramCode::CollectiveSite& site : code.collectives) {
    const CollectiveSpec& spec = site.call.spec;
    if (spec.op == CollectiveOp::kBarrier) continue;
    const CollectiveSpec* last = std::exchange(known[{spec.op, site.grouping}], &spec);
    if (last != nullptr && *last == spec) continue;
    const std::optional<DeviceGroups> groups = IdsOfGrouping(code, site.grouping, topology);
    if (!groups || !IsCalibrated(topology, spec, *groups)) return false;
    are_calibrated = true;
  }
  return are_calibrated;
}

// Messages are judged as the hardest case would be: each device that runs code sends to the next.
bool AreMessagesCalibrated(const LoadedCode& loaded, const Topology& topology) {
  if (loaded.code->dialect.messages_are_plain_copies) return false;
  std::vector<int> ids;
  for (const int device : loaded.devices) {
    if (loaded.code->stretches[device].empty()) continue;
    const std::optional<int> id = topology.device(device).id;
    if (!id) return false;
    ids.push_back(*id);
  }
  CollectiveSpec chain{.op = CollectiveOp::kCollectivePermute};
  for (size_t k = 1; k < ids.size(); ++k) chain.pairs.emplace_back(ids[k - 1], ids[k]);
  return !chain.pairs.empty() && IsCalibrated(topology, chain, {ids});
}

}  // namespace

CalibratedParts CalibrationOf(const LoadedCode& loaded, const Topology& topology) {
  const ProgramCode& code = *loaded.code;
  CalibratedParts parts{.kernels = AreKernelsCalibrated(loaded, topology),
                        .collectives = AreCollectivesCalibrated(code, topology)};
  const auto is_message = [](const Instruction& op) {
    return op.is<instr::Send, instr::Receive>();
  };
  if (std::ranges::any_of(code.instructions, is_message))
    parts.messages = AreMessagesCalibrated(loaded, topology);
  if (std::ranges::any_of(code.instructions, &Instruction::is_copy)) parts.host_copies = false;
  return parts;
}

}  // namespace podsim
