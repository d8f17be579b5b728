#include "podsim/sim/training/planning/ranks.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/tpu/create_mesh.h"
#include "podsim/sim/training/planning/layout.h"

namespace podsim {
namespace {

// A rank is a number with these digits, from the least significant. The three in the middle make up
// its data-parallel place.
enum Digit : uint8_t {
  kTensorDigit,
  kContextDigit,
  kExpertDigit,
  kShardDigit,
  kCopyDigit,
  kStageDigit
};

std::array<int, 6> RadicesOf(const TrainingLayout& layout) {
  const int shards = layout.dp / layout.ep / layout.dp_replicate;
  return {layout.tp, layout.cp, layout.ep, shards, layout.dp_replicate, layout.pp};
}

// Those in which the members of a group differ.
std::vector<Digit> DigitsOf(ParallelAxis axis) {
  switch (axis) {
    case ParallelAxis::kTensor:
      return {kTensorDigit};
    case ParallelAxis::kContext:
      return {kContextDigit};
    case ParallelAxis::kExpert:
      return {kExpertDigit};
    case ParallelAxis::kDenseData:
      return {kContextDigit, kExpertDigit, kShardDigit, kCopyDigit};
    case ParallelAxis::kDenseShard:
      return {kContextDigit, kExpertDigit, kShardDigit};
    case ParallelAxis::kExpertData:
      return {kContextDigit, kShardDigit, kCopyDigit};
    case ParallelAxis::kExpertShard:
      return {kContextDigit, kShardDigit};
    case ParallelAxis::kCopies:
      return {kCopyDigit};
    case ParallelAxis::kPipelineEnds:
      break;
  }
  return {kStageDigit};
}

absl::StatusOr<std::vector<int>> IdsByRank(const TrainingLayout& layout, const Topology& topology) {
  std::vector<int> ids = topology.ids();
  const DeviceSpec& first = topology.device(topology.numbered()[0]);
  const bool is_whole_torus =
      first.type() == "TPU" && !first.coords.empty() && layout.devices() == std::ssize(ids);
  if (!is_whole_torus) {
    ids.resize(layout.devices());
    return ids;
  }
  const int slices = CountSlices(topology);
  const int along_data = std::gcd(layout.dp, slices);
  const int along_pipeline = slices / along_data;
  const MeshOptions mesh{
      .shape = {layout.pp / along_pipeline, layout.dp / along_data, layout.cp, layout.tp},
      .dcn_shape = Shape{along_pipeline, along_data, 1, 1},
      .allow_split_physical_axes = true};
  PODSIM_ASSIGN_OR_RETURN(DeviceGrid grid, CreateMesh(topology, mesh));
  return std::move(grid.device_ids);
}

}  // namespace

int GroupSizeOf(ParallelAxis axis, const TrainingLayout& layout) {
  if (axis == ParallelAxis::kPipelineEnds) return std::min(layout.pp, 2);
  int size = 1;
  for (const Digit digit : DigitsOf(axis)) size *= RadicesOf(layout).at(digit);
  return size;
}

absl::StatusOr<TrainingRanks> TrainingRanks::Assign(const TrainingLayout& layout,
                                                    const Topology& topology) {
  TrainingRanks ranks;
  ranks.layout_ = layout;
  PODSIM_ASSIGN_OR_RETURN(ranks.ids_, IdsByRank(layout, topology));
  PODSIM_CHECK(ranks.size() == layout.devices());
  for (const int id : ranks.ids_) ranks.indices_.push_back(topology.IndexOfId(id).value());
  return ranks;
}

int TrainingRanks::StagesOn(int rank, int stages) const {
  return (rank + size() + (stages * ranks_of_a_stage())) % size();
}

std::vector<std::vector<int>> TrainingRanks::GroupsOf(ParallelAxis axis) const {
  const std::array<int, 6> radices = RadicesOf(layout_);
  std::array<int, 6> place_values{};
  std::exclusive_scan(radices.begin(), radices.end(), place_values.begin(), 1, std::multiplies<>());
  const std::vector<Digit> digits = DigitsOf(axis);
  std::map<int, std::vector<int>> by_first_rank;
  for (int rank = 0; rank < size(); ++rank) {
    const bool is_inner_stage = StageOf(rank) > 0 && StageOf(rank) < layout_.pp - 1;
    if (axis == ParallelAxis::kPipelineEnds && is_inner_stage) continue;
    int first = rank;
    for (const Digit digit : digits) {
      const int value = (rank / place_values.at(digit)) % radices.at(digit);
      first -= value * place_values.at(digit);
    }
    by_first_rank[first].push_back(ids_[rank]);
  }
  std::vector<std::vector<int>> groups;
  for (auto& [first, group] : by_first_rank) groups.push_back(std::move(group));
  return groups;
}

}  // namespace podsim
