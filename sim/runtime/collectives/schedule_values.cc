#include "podsim/sim/runtime/collectives/schedule_values.h"

#include <algorithm>
#include <cstring>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/primitives/reduce_into.h"
#include "podsim/sim/model/arrays/indexing.h"

namespace podsim {
namespace {

// The dimensions that are cut into blocks, and that blocks are joined along.
std::optional<int> SplitDimension(const CollectiveSpec& spec) {
  if (spec.op == CollectiveOp::kAllToAll) return spec.split_dimension;
  const bool scatters =
      spec.op == CollectiveOp::kReduceScatter || spec.op == CollectiveOp::kScatter;
  return scatters ? std::optional(spec.dimension) : std::nullopt;
}

std::optional<int> JoinDimension(const CollectiveSpec& spec) {
  if (spec.op == CollectiveOp::kAllToAll) return spec.concat_dimension;
  const bool gathers = spec.op == CollectiveOp::kAllGather || spec.op == CollectiveOp::kGather;
  return gathers ? std::optional(spec.dimension) : std::nullopt;
}

// Each member's memory is its lanes, one after another, each a piece for every slot. Where no
// member owns a block, the tensor simply lies there flat, and slots past its end are empty.
class Mover {
 public:
  Mover(const CollectiveSpec& spec, const Schedule& schedule, const Tensor& input, Shape output)
      : spec_(spec),
        schedule_(schedule),
        dtype_(input.dtype()),
        output_(std::move(output)),
        block_(input.shape()),
        is_flat_(!SplitDimension(spec) && !JoinDimension(spec)) {
    if (const std::optional<int> split = SplitDimension(spec)) block_[*split] /= schedule.members;
    const int64_t slots = int64_t{schedule.lanes} * schedule.members;
    piece_bytes_ = CeilDivide(Product(block_), is_flat_ ? slots : schedule.lanes) * SizeOf(dtype_);
    member_bytes_ = is_flat_ ? input.byte_size() : SaturatingMultiply(slots, piece_bytes_);
  }

  absl::StatusOr<std::vector<Tensor>> Run(const std::vector<Tensor>& inputs, const Flips& flips) {
    if (SaturatingMultiply(member_bytes_, schedule_.members) > limits::kValueBytes ||
        schedule_.transfers > limits::kWork || schedule_.widest > limits::kTransfersAtOnce) {
      return Refuse(Reason::kLimitExceeded, "the values of this ", NameOf(spec_.op),
                    " pass the limit of ", FormatBytes(limits::kValueBytes),
                    " of real memory, or of ", limits::kWork,
                    " transfers\n  Leave out the values: a shape alone can have any size.");
    }
    for (int member = 0; member < schedule_.members; ++member)
      memory_.push_back(Load(inputs[member], member));
    // An average scales floats before the sum, and integers after it.
    FollowFloatEnvironment();
    if (IsFloat(dtype_)) ScaleIfAveraging();
    if (schedule_.reads_inputs) inputs_ = memory_;
    if (spec_.op == CollectiveOp::kCollectivePermute) {
      // A member that nobody sends to gets zeros.
      for (Bytes& bytes : memory_) std::ranges::fill(bytes, std::byte{0});
    }
    for (int stage = 0; stage < std::ssize(schedule_.stages); ++stage) {
      const Stage patterns = schedule_.stages[stage]();
      for (int pattern = 0; pattern < std::ssize(patterns); ++pattern) {
        for (int round = 0; round < patterns[pattern].rounds; ++round) {
          MoveRound(patterns[pattern].edges, {.stage = stage, .pattern = pattern, .round = round},
                    flips);
        }
      }
    }
    if (!IsFloat(dtype_)) ScaleIfAveraging();
    FollowFloatEnvironment();
    std::vector<Tensor> outputs;
    for (int member = 0; member < schedule_.members; ++member) {
      PODSIM_ASSIGN_OR_RETURN(outputs.emplace_back(),
                              Tensor::FromBytes(dtype_, output_, Store(member)));
    }
    return outputs;
  }

 private:
  void FollowFloatEnvironment() {
    if (!spec_.reduces()) return;
    for (Bytes& bytes : memory_) ApplyFloatEnvironment(spec_.reduce, dtype_, absl::MakeSpan(bytes));
  }

  void ScaleIfAveraging() {
    if (!spec_.reduces() || spec_.reduce != Reduction::kAvg) return;
    for (Bytes& bytes : memory_) ScaleForAverage(dtype_, schedule_.members, absl::MakeSpan(bytes));
  }

  // Calls visit(offset in the block, offset in the member's memory, bytes) for each lane's piece.
  template <typename Visit>
  void ForEachPiece(int block, const Visit& visit) const {
    const int64_t block_bytes = Product(block_) * SizeOf(dtype_);
    for (int lane = 0; lane * piece_bytes_ < block_bytes; ++lane) {
      const int slot = schedule_.slots.empty() ? block : schedule_.slots[lane][block];
      visit(lane * piece_bytes_, ((int64_t{lane} * schedule_.members) + slot) * piece_bytes_,
            std::min(piece_bytes_, block_bytes - (lane * piece_bytes_)));
    }
  }

  Shape OffsetOf(int block, std::optional<int> dimension) const {
    Shape offset(block_.size());
    if (dimension) offset[*dimension] = block * block_[*dimension];
    return offset;
  }

  Bytes Load(const Tensor& input, int member) const {
    if (is_flat_) return {input.bytes().begin(), input.bytes().end()};
    Bytes memory(member_bytes_);
    Bytes packed(Product(block_) * SizeOf(dtype_));
    for (int block = 0; block < schedule_.members; ++block) {
      if (!SplitDimension(spec_) && block != member) continue;
      CopyBox({input.bytes().data(), input.shape(), OffsetOf(block, SplitDimension(spec_))},
              {packed.data(), block_, Shape(block_.size())}, block_, SizeOf(dtype_));
      ForEachPiece(block, [&](int64_t from, int64_t to, int64_t bytes) {
        std::memcpy(&memory[to], &packed[from], bytes);
      });
    }
    return memory;
  }

  Bytes Store(int member) {
    Bytes memory = std::move(memory_[member]);
    if (is_flat_) return memory;
    Bytes output(Product(output_) * SizeOf(dtype_));
    Bytes packed(Product(block_) * SizeOf(dtype_));
    for (int block = 0; block < schedule_.members; ++block) {
      if (!JoinDimension(spec_) && block != member) continue;
      ForEachPiece(block, [&](int64_t to, int64_t from, int64_t bytes) {
        std::memcpy(&packed[to], &memory[from], bytes);
      });
      CopyBox({packed.data(), block_, Shape(block_.size())},
              {output.data(), output_, OffsetOf(block, JoinDimension(spec_))}, block_,
              SizeOf(dtype_));
    }
    return output;
  }

  // Calls visit(offset at the sender, offset at the receiver, bytes) for each chunk of a transfer.
  template <typename Visit>
  void ForEachChunk(const Edge& edge, int round, const Visit& visit) const {
    const int64_t chunk = (edge.chunk + (int64_t{edge.chunk_step} * round)) % edge.chunks;
    const int64_t target_chunk = edge.target_chunk == Edge::kSameChunk ? chunk : edge.target_chunk;
    const int64_t first_slot = (int64_t{edge.lane} * schedule_.members) + edge.first_slot;
    for (int64_t span = 0; span < edge.spans; ++span) {
      const int64_t span_start = first_slot + (span * edge.chunks * edge.chunk_slots);
      const int64_t from = (span_start + (chunk * edge.chunk_slots)) * piece_bytes_;
      const int64_t to = (span_start + (target_chunk * edge.chunk_slots)) * piece_bytes_;
      const int64_t bytes_to_end = member_bytes_ - std::max(from, to);
      const int64_t bytes = std::min(edge.chunk_slots * piece_bytes_, bytes_to_end);
      if (bytes > 0) visit(from, to, bytes);
    }
  }

  // A round's transfers are simultaneous, so all are read before any is written. `transfer` is the
  // first of them.
  void MoveRound(const std::vector<Edge>& edges, TransferId transfer, const Flips& flips) {
    const int round = transfer.round;
    const std::vector<Bytes>& sources = schedule_.reads_inputs ? inputs_ : memory_;
    wire_.clear();
    for (const Edge& edge : edges) {
      const std::byte* source = sources[edge.from].data();
      const size_t start = wire_.size();
      ForEachChunk(edge, round, [&](int64_t from, int64_t /*to*/, int64_t bytes) {
        wire_.insert(wire_.end(), source + from, source + from + bytes);
      });
      const auto flip = flips.find(transfer);
      if (flip != flips.end()) FlipBit(absl::MakeSpan(wire_).subspan(start), flip->second);
      ++transfer.edge;
    }
    const std::byte* next = wire_.data();
    for (const Edge& edge : edges) {
      ForEachChunk(edge, round, [&](int64_t /*from*/, int64_t to, int64_t bytes) {
        std::byte* target = &memory_[edge.to][to];
        if (edge.reduces) {
          ReduceInto(spec_.reduce, dtype_, next, target, bytes / SizeOf(dtype_));
        } else {
          std::memcpy(target, next, bytes);
        }
        next += bytes;
      });
    }
  }

  const CollectiveSpec& spec_;
  const Schedule& schedule_;
  DType dtype_;
  Shape output_;
  Shape block_;
  bool is_flat_;
  int64_t piece_bytes_ = 0;
  int64_t member_bytes_ = 0;
  std::vector<Bytes> inputs_;
  std::vector<Bytes> memory_;
  // The data of one round, between being read and being written.
  Bytes wire_;
};

}  // namespace

void FlipBit(absl::Span<std::byte> data, int64_t bit) {
  if (!data.empty()) data[bit / 8 % data.size()] ^= std::byte{1} << (bit % 8);
}

absl::StatusOr<Shape> OutputShape(const CollectiveSpec& spec, const Shape& input, int members) {
  for (const std::optional<int> dimension : {SplitDimension(spec), JoinDimension(spec)}) {
    if (!dimension || (*dimension >= 0 && *dimension < std::ssize(input))) continue;
    return Refuse(Reason::kInvalidCollective, NameOf(spec.op), " names dimension ", *dimension,
                  ", which the shape ", Bracketed(input), " lacks");
  }
  Shape output = input;
  if (const std::optional<int> split = SplitDimension(spec)) {
    if (input[*split] % members != 0) {
      return Refuse(Reason::kInvalidCollective, NameOf(spec.op), " cannot split dimension ", *split,
                    " of ", Bracketed(input), " evenly among ", members, " devices");
    }
    output[*split] /= members;
  }
  if (const std::optional<int> join = JoinDimension(spec)) {
    output[*join] = SaturatingMultiply(output[*join], members);
  }
  PODSIM_RETURN_IF_ERROR(ValidateShape(output));
  return output;
}

absl::StatusOr<std::vector<Tensor>> MoveValues(const CollectiveSpec& spec, const Schedule& schedule,
                                               const std::vector<Tensor>& inputs,
                                               const Flips& flips) {
  if (spec.reduces() && inputs[0].has_values() && !CanReduce(spec.reduce, inputs[0].dtype()))
    return Refuse(Reason::kUnsupported, "podsim can only add complex numbers in a collective");
  PODSIM_ASSIGN_OR_RETURN(Shape shape, OutputShape(spec, inputs[0].shape(), schedule.members));
  if (std::all_of(inputs.begin(), inputs.end(), [](const Tensor& t) { return t.has_values(); })) {
    return Mover(spec, schedule, inputs[0], std::move(shape)).Run(inputs, flips);
  }
  PODSIM_ASSIGN_OR_RETURN(const Tensor output, Tensor::ShapeOnly(inputs[0].dtype(), shape));
  return std::vector<Tensor>(inputs.size(), output);
}

}  // namespace podsim
