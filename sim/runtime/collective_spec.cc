#include "podsim/sim/runtime/collective_spec.h"

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/random.h"
#include "podsim/sim/runtime/json/collective_json.h"

namespace podsim {
namespace {

constexpr int kMostCheckedMembers = 2048;

// A multiset of the members' original blocks, as a sum of their hashes.
struct Contents {
  uint64_t hash = 0;
  uint64_t count = 0;

  static Contents Of(int member, int block) { return {Mix(member, block), 1}; }
  void operator+=(const Contents& other) {
    hash += other.hash;
    count += other.count;
  }
};

// What each block must hold in the end. A count of 0 allows anything.
std::vector<Contents> Wanted(CollectiveOp op, int members) {
  std::vector<Contents> wanted(static_cast<size_t>(members) * members);
  for (int block = 0; block < members; ++block) {
    Contents sum;
    for (int member = 0; member < members; ++member) sum += Contents::Of(member, block);
    for (int member = 0; member < members; ++member) {
      Contents& slot = wanted[(member * members) + block];
      if (op == CollectiveOp::kAllReduce || (op == CollectiveOp::kReduceScatter && member == block))
        slot = sum;
      if (op == CollectiveOp::kReduce && member == 0) slot = sum;
      if (op == CollectiveOp::kAllGather) slot = Contents::Of(block, block);
      if (op == CollectiveOp::kAllToAll) slot = Contents::Of(block, member);
      if (op == CollectiveOp::kBroadcast) slot = Contents::Of(0, block);
    }
  }
  return wanted;
}

// The moves of a round all read what was held before it. `held` is by member, and then by block.
// False if a move names a member or a block that is not there.
bool ApplyRound(const std::vector<CustomSchedule::Move>& moves, int members,
                std::vector<Contents>& held) {
  struct Delivery {
    int place;
    Contents contents;
    bool reduces;
  };
  std::vector<Delivery> deliveries;
  for (const CustomSchedule::Move& move : moves) {
    const int into_block = move.into_block == -1 ? move.block : move.into_block;
    const auto [least, most] = std::minmax({move.from, move.to, move.block, into_block});
    if (least < 0 || most >= members) return false;
    deliveries.push_back({.place = (move.to * members) + into_block,
                          .contents = held[(move.from * members) + move.block],
                          .reduces = move.reduce});
  }
  for (const Delivery& delivery : deliveries) {
    if (!delivery.reduces) held[delivery.place] = {};
    held[delivery.place] += delivery.contents;
  }
  return true;
}

}  // namespace

std::string_view NameOf(CollectiveOp op) { return kCollectiveNames.at(static_cast<size_t>(op)); }

std::string_view NameOf(Algorithm algorithm) {
  return kAlgorithmNames.at(static_cast<size_t>(algorithm));
}

bool CollectiveSpec::has_root() const {
  return op == CollectiveOp::kBroadcast || op == CollectiveOp::kReduce ||
         op == CollectiveOp::kGather || op == CollectiveOp::kScatter;
}

bool CollectiveSpec::reduces() const {
  return op == CollectiveOp::kAllReduce || op == CollectiveOp::kReduceScatter ||
         op == CollectiveOp::kReduce;
}

bool CollectiveSpec::is_calibrated_kind() const {
  const bool was_measured = op == CollectiveOp::kAllReduce || op == CollectiveOp::kAllGather ||
                            op == CollectiveOp::kReduceScatter || op == CollectiveOp::kAllToAll;
  return was_measured && algorithm == Algorithm::kAuto && schedule == nullptr && !is_uneven();
}

absl::Status CheckSchedule(const CustomSchedule& schedule, CollectiveOp op, int members) {
  if (op == CollectiveOp::kCollectivePermute || op == CollectiveOp::kBarrier ||
      op == CollectiveOp::kGather || op == CollectiveOp::kScatter) {
    return Refuse(Reason::kInvalidCollective, NameOf(op), " takes no schedule");
  }
  if (members < 1 || members > kMostCheckedMembers) {
    return Refuse(Reason::kLimitExceeded, "a schedule has from 1 to ", kMostCheckedMembers,
                  " members");
  }
  std::vector<Contents> held(static_cast<size_t>(members) * members);
  for (int i = 0; i < std::ssize(held); ++i) held[i] = Contents::Of(i / members, i % members);
  for (size_t round = 0; round < schedule.rounds.size(); ++round) {
    if (ApplyRound(schedule.rounds[round], members, held)) continue;
    return Refuse(Reason::kInvalidCollective, "round ", round, " of ", Quoted(schedule.name),
                  " names a member or a block outside 0 to ", members - 1);
  }
  const std::vector<Contents> wanted = Wanted(op, members);
  for (size_t i = 0; i < held.size(); ++i) {
    if (wanted[i].count == 0 || wanted[i].hash == held[i].hash) continue;
    return Refuse(
        Reason::kWrongSchedule, "the schedule ", Quoted(schedule.name), " is no ", NameOf(op),
        ": block ", i % members, " of member ", i / members, " ends with ",
        held[i].count == wanted[i].count
            ? "the wrong members' data"
            : Cat(held[i].count, " of the members' blocks in it, and needs ", wanted[i].count));
  }
  return absl::OkStatus();
}

}  // namespace podsim
