// shard.
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/scenario/steps/sharded_input.h"

namespace podsim {
namespace {

struct ShardInput : ShardedInput {
  ShardingInput sharding;
};

absl::Status AnswerShard(const ShardInput& input, const StepContext& context, JsonWriter& out) {
  PODSIM_ASSIGN_OR_RETURN(const Tensor tensor, input.MakeTensor(DType::kF32, context));
  PODSIM_ASSIGN_OR_RETURN(const Tiles tiles, input.TilesOf(input.sharding, tensor.shape(),
                                                           context.topology, *context.backend));
  PODSIM_ASSIGN_OR_RETURN(const auto pieces, SplitTensor(tensor, tiles));
  return WriteTiles(tiles, pieces, context, out);
}

}  // namespace

template <>
struct Table<ShardInput> {
  static Fields<ShardInput> Make() {
    return ShardedFields<ShardInput>() +
           Fields<ShardInput>{Required<&ShardInput::sharding>(
               "sharding", "XLA's text, an OpSharding, or a mesh and a spec.")};
  }
};

std::vector<StepKind> ShardingSteps() {
  return {MakeStep<ShardInput, AnswerShard>("shard", "Says what each device holds of a tensor.",
                                            DisplayTiles)};
}

}  // namespace podsim
