#include "podsim/sim/formats/graphs/tpu_attrs.h"

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "podsim_graph_def.pb.h"

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/sharding/sharding.h"
#include "podsim/sim/sharding/xla/op_sharding.h"

namespace podsim {

std::string ShardingText(const std::string& serialized) {
  constexpr int kUnreduced = 6;
  proto::OpSharding message;
  const bool is_text = serialized.starts_with('{');
  if (is_text || !message.ParseFromString(serialized)) return serialized;
  if (message.type() < 0 || message.type() > kUnreduced) return serialized;
  OpSharding fields{
      message.type() == kUnreduced ? OpSharding::Type::kManual
                                   : static_cast<OpSharding::Type>(message.type()),
      {message.tile_assignment_dimensions().begin(), message.tile_assignment_dimensions().end()},
      {message.tile_assignment_devices().begin(), message.tile_assignment_devices().end()},
      {message.iota_reshape_dims().begin(), message.iota_reshape_dims().end()},
      {message.iota_transpose_perm().begin(), message.iota_transpose_perm().end()},
      message.replicate_on_last_tile_dim()};
  for (const int type : message.last_tile_dims())
    fields.last_tile_dims.push_back(type == 0 ? OpSharding::Type::kReplicated
                                              : OpSharding::Type::kManual);
  const absl::StatusOr<Sharding> sharding = fields.ToSharding();
  if (sharding.ok()) return sharding->ToString();
  return ReasonOf(sharding.status()) == Reason::kUnsupported
             ? "{manual}"
             : std::string(sharding.status().message());
}

void DecodeTpuAttrs(NodeDef& node) {
  for (const char* name : {"sharding", "_XlaSharding"}) {
    const std::optional<std::string> text =
        node.op == "XlaSharding" ? NodeAttrs(node.attrs).Text(name) : std::nullopt;
    if (text) SetAttr(node.attrs, name, {ShardingText(*text)});
  }
  if (node.op != "TPUReplicateMetadata" && node.op != "Replicate") return;
  const std::string serialized = NodeAttrs(node.attrs).Text("topology").value_or("");
  if (serialized.empty()) return;
  // One that is damaged gives an empty mesh, which the rewrite refuses.
  proto::TopologyProto mesh;
  if (!mesh.ParseFromString(serialized)) mesh.Clear();
  std::erase_if(node.attrs, [](const auto& attr) { return attr.first == "topology"; });
  node.attrs.insert(node.attrs.end(),
                    {{"mesh_shape", ListAttr(mesh.mesh_shape())},
                     {"num_tasks", {int64_t{mesh.num_tasks()}}},
                     {"num_tpu_devices_per_task", {int64_t{mesh.num_tpu_devices_per_task()}}},
                     {"device_coordinates", ListAttr(mesh.device_coordinates())}});
}

}  // namespace podsim
