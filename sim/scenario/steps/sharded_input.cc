#include "podsim/sim/scenario/steps/sharded_input.h"

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/scenario/steps/step_tensors.h"

namespace podsim {

absl::StatusOr<Tensor> ShardedInput::MakeTensor(DType dtype, const StepContext& context) const {
  return tensor ? Materialize(*tensor, context, context.seed)
                : Tensor::ShapeOnly(dtype, shape.value());
}

absl::StatusOr<Tiles> ShardedInput::TilesOf(const ShardingInput& input, const Shape& whole,
                                            const Topology& topology,
                                            const Backend& backend) const {
  PODSIM_RETURN_IF_ERROR(input.sharding.status());
  if (!devices && input.names_ids) {
    for (const int id : input.sharding->devices())
      PODSIM_RETURN_IF_ERROR(topology.Find(id).status());
    return backend.shard(*input.sharding, whole, topology.id_limit());
  }
  std::vector<int> ids;
  if (devices) {
    for (const DeviceRef& device : *devices) {
      PODSIM_ASSIGN_OR_RETURN(ids.emplace_back(), topology.IdOf(device));
    }
  } else {
    ids = topology.ids();
  }
  PODSIM_ASSIGN_OR_RETURN(Tiles by_position,
                          backend.shard(*input.sharding, whole, static_cast<int>(ids.size())));
  Tiles by_id(topology.id_limit());
  std::vector<bool> is_listed(by_id.size());
  for (size_t position = 0; position < ids.size(); ++position) {
    const int id = ids[position];
    if (is_listed[id]) return Refuse(Reason::kInvalidSharding, "device ", id, " is listed twice");
    is_listed[id] = true;
    by_id[id] = std::move(by_position[position]);
  }
  return by_id;
}

absl::Status WriteTiles(const Tiles& tiles, const std::vector<std::optional<Tensor>>& pieces,
                        const StepContext& context, JsonWriter& out) {
  PODSIM_RETURN_IF_ERROR(CheckValueCount(pieces, context));
  out.Key("tiles").BeginArray();
  for (size_t id = 0; id < tiles.size(); ++id) {
    const std::optional<Tile>& tile = tiles[id];
    if (!tile) {
      out.Null();
      continue;
    }
    out.BeginObject().Member("offset", tile->offset).Member("shape", tile->shape);
    WriteOutputValues(pieces[id].value(), context, out);
    out.EndObject();
  }
  out.EndArray();
  return absl::OkStatus();
}

}  // namespace podsim
