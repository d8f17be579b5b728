// What a collective does, apart from who takes part and with which data.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

#include "podsim/sim/kernels/reduce.h"

namespace podsim {

enum class CollectiveOp : uint8_t {
  kAllReduce,
  kAllGather,
  kReduceScatter,
  kAllToAll,
  kCollectivePermute,
  // From the root.
  kBroadcast,
  // Moves nothing, and takes no time once all have arrived.
  kBarrier,
  // As kAllReduce and kAllGather, but only the root gets the result.
  kReduce,
  kGather,
  // The root's input, split among the members.
  kScatter,
};

// docs/collectives.md describes each.
enum class Algorithm : uint8_t {
  kAuto,
  kRing,
  kBidirectionalRing,
  kTree,
  kHalvingDoubling,
  kDirect,
  kTorus,
  kHierarchical,
};

// As in scenario files: "all_reduce", "halving_doubling".
std::string_view NameOf(CollectiveOp op);
std::string_view NameOf(Algorithm algorithm);

// An algorithm of the user's own. Each of the N members holds N blocks, where block b is member b's
// share. Within a round, every block is read before any is written.
struct CustomSchedule {
  struct Move {
    // Positions in the group.
    int from = 0;
    int to = 0;
    int block = 0;
    // Whether the receiver combines it with its own, or else replaces its own.
    bool reduce = false;
    // Where it lands, if not in `block`.
    int into_block = -1;
  };

  std::string name = "custom";
  std::vector<std::vector<Move>> rounds;
};

// Follows every contribution through the schedule, and refuses one that would give a wrong result
// for some inputs, with the member and block that show it.
absl::Status CheckSchedule(const CustomSchedule& schedule, CollectiveOp op, int members);

struct CollectiveSpec {
  CollectiveOp op = CollectiveOp::kAllReduce;
  Reduction reduce = Reduction::kSum;
  // Of all_gather, reduce_scatter, gather and scatter.
  int dimension = 0;
  // Of all_to_all.
  int split_dimension = 0;
  int concat_dimension = 0;
  // Of collective_permute: source and target ids.
  std::vector<std::pair<int, int>> pairs;
  Algorithm algorithm = Algorithm::kAuto;
  // In place of the algorithm. Members must share the one object.
  std::shared_ptr<const CustomSchedule> schedule;

  // Of broadcast, reduce, gather and scatter: an id. Unset is the group's first device.
  std::optional<int> root;
  // Of an all_to_all that is split unevenly: what this member sends to each member, and if given,
  // what it expects from each. They count slices along `split_dimension`, or without a tensor,
  // bytes.
  std::vector<int64_t> send_sizes;
  std::vector<int64_t> recv_sizes;

  bool has_root() const;
  bool reduces() const;
  bool is_uneven() const { return !send_sizes.empty(); }
  // Whether it is one of those that the GPU presets' library model was fitted to.
  bool is_calibrated_kind() const;
  bool operator==(const CollectiveSpec&) const = default;
};

}  // namespace podsim
