#include "podsim/sim/runtime/reshard.h"

#include <memory>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/runtime/simulation/simulation.h"
#include "podsim/sim/sharding/tiles/reshard_plan.h"
#include "podsim/sim/sharding/tiles/tile_math.h"

namespace podsim {
namespace {

// Each new tile is cut into the parts that old tiles hold. Every part is a flow, and the flows go
// in waves of a bounded size. When all have arrived, the new tiles' values are put together.
class Resharder final : private FlowListener {
 public:
  Resharder(Simulation& simulation, const Tensor& tensor, const Tiles& from, const Tiles& to)
      : simulation_(simulation),
        engine_(simulation.engine),
        tensor_(tensor),
        from_(from),
        to_(to) {}

  absl::StatusOr<ReshardResult> Run() {
    PODSIM_RETURN_IF_ERROR(engine_.refusal());
    PODSIM_RETURN_IF_ERROR(Plan());
    const Picos start = engine_.now();
    for (const std::vector<size_t>& wave : Waves()) {
      wave_start_ = engine_.now();
      for (const size_t position : wave) Send(position);
      PODSIM_RETURN_IF_ERROR(AwaitWave());
    }
    result_.time = Duration(engine_.now() - start);
    PODSIM_RETURN_IF_ERROR(Assemble());
    return std::move(result_);
  }

 private:
  absl::Status AwaitWave() {
    const WaitCondition arrived{.is_over = [&] { return open_ == 0 || !failure_.ok(); },
                                .describe = [] { return "Reshard"; },
                                .lists_main_thread = false};
    const absl::Status waited = simulation_.scheduler.Block(waiting_, arrived);
    failure_.Update(waited);
    failure_.Update(engine_.refusal());
    return failure_;
  }

  int IndexOf(int id) const { return *engine_.topology().IndexOfId(id); }

  absl::Status Plan() {
    PODSIM_RETURN_IF_ERROR(CheckGrid(from_, tensor_.shape()));
    std::vector<int> hosts(from_.size());
    int64_t needed = 0;
    for (int id = 0; id < std::ssize(from_) && id < std::ssize(to_); ++id) {
      if (!from_[id] && !to_[id]) continue;
      PODSIM_ASSIGN_OR_RETURN(const int index, engine_.topology().Find(id));
      hosts[id] = engine_.topology().host_of(index);
      if (!to_[id]) continue;
      PODSIM_RETURN_IF_ERROR(CheckInside(*to_[id], tensor_.shape()));
      needed = SaturatingAdd(needed, Product(to_[id]->shape) * SizeOf(tensor_.dtype()));
    }
    if (tensor_.has_values() && needed > limits::kValueBytes) {
      return Refuse(Reason::kLimitExceeded, "the new tiles' values pass the limit of ",
                    FormatBytes(limits::kValueBytes), " of real memory");
    }
    PODSIM_ASSIGN_OR_RETURN(moves_, PlanReshard(from_, to_, hosts));
    return absl::OkStatus();
  }

  // Each wave takes every nth part of each receiver, from a start of its own, so that the wave
  // spreads over all senders and distances.
  std::vector<std::vector<size_t>> Waves() const {
    constexpr int64_t kMostInOneWave = 16384;
    std::vector<std::vector<size_t>> waves(CeilDivide(std::ssize(moves_), kMostInOneWave));
    size_t turn = 0;
    for (size_t position = 0; position < moves_.size(); ++position, ++turn) {
      if (position > 0 && moves_[position].to != moves_[position - 1].to)
        turn = waves.size() - (moves_[position].to % waves.size());
      waves[turn % waves.size()].push_back(position);
    }
    return waves;
  }

  // A part that stays is a flow with no route, which fails only on a dead device.
  void Send(size_t position) {
    const TileMove& move = moves_[position];
    const int64_t bytes =
        move.from == move.to ? 0 : Product(move.part.shape) * SizeOf(tensor_.dtype());
    result_.bytes_moved = SaturatingAdd(result_.bytes_moved, bytes);
    const Fault* flip =
        bytes == 0 ? nullptr : engine_.faults().Count(Fault::Kind::kFlipBit, IndexOf(move.from));
    if (flip != nullptr) flips_[position] = flip->bit;
    ++open_;
    engine_.network().Start(IndexOf(move.from), IndexOf(move.to), bytes, this, position);
  }

  void FlowEnded(uint64_t position) override {
    --open_;
    simulation_.scheduler.Notify(waiting_);
    engine_.trace_hash().Add(position, engine_.now());
    const TileMove& move = moves_[position];
    if (!engine_.records_trace() || move.from == move.to) return;
    engine_.Record(TraceEvent{IndexOf(move.to), Cat("from ", move.from), Bracketed(move.part.shape),
                              Duration(wave_start_), Duration(engine_.now())});
  }

  void FlowFailed(uint64_t /*position*/, int from, int to) override {
    failure_.Update(engine_.FlowFailure(from, to));
    simulation_.scheduler.Notify(waiting_);
  }

  absl::Status Assemble() {
    PODSIM_ASSIGN_OR_RETURN(const auto held, SplitTensor(tensor_, from_));
    const int element_bytes = SizeOf(tensor_.dtype());
    std::vector<Bytes> made(to_.size());
    for (size_t position = 0; position < moves_.size() && tensor_.has_values(); ++position) {
      const auto& [from, to, part] = moves_[position];
      const Shape origin(part.shape.size());
      Bytes wire(Product(part.shape) * element_bytes);
      CopyBox({held[from]->bytes().data(), from_[from]->shape, Within(part, *from_[from]).offset},
              {wire.data(), part.shape, origin}, part.shape, element_bytes);
      if (flips_.contains(position)) FlipBit(absl::MakeSpan(wire), flips_[position]);
      made[to].resize(Product(to_[to]->shape) * element_bytes);
      CopyBox({wire.data(), part.shape, origin},
              {made[to].data(), to_[to]->shape, Within(part, *to_[to]).offset}, part.shape,
              element_bytes);
    }
    result_.pieces.resize(to_.size());
    for (size_t id = 0; id < to_.size(); ++id) {
      if (!to_[id]) continue;
      PODSIM_ASSIGN_OR_RETURN(
          result_.pieces[id],
          tensor_.has_values()
              ? Tensor::FromBytes(tensor_.dtype(), to_[id]->shape, std::move(made[id]))
              : Tensor::ShapeOnly(tensor_.dtype(), to_[id]->shape));
    }
    return absl::OkStatus();
  }

  Simulation& simulation_;
  Engine& engine_;
  const Tensor& tensor_;
  const Tiles& from_;
  const Tiles& to_;
  std::vector<TileMove> moves_;
  std::map<size_t, int64_t> flips_;
  Picos wave_start_ = 0;
  int64_t open_ = 0;
  absl::Status failure_;
  Signal waiting_;
  ReshardResult result_;
};

}  // namespace

absl::StatusOr<ReshardResult> Reshard(Cluster& cluster, const Tensor& tensor, const Tiles& from,
                                      const Tiles& to) {
  Simulation& simulation = cluster.simulation();
  const auto resharder = std::make_shared<Resharder>(simulation, tensor, from, to);
  // After a failure, the transfers that are under way still run their course.
  simulation.Keep(resharder);
  absl::StatusOr<ReshardResult> result = resharder->Run();
  if (result.ok()) simulation.Retire(resharder.get());
  simulation.DropRetired();
  return result;
}

}  // namespace podsim
