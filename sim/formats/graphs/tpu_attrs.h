// Two of TensorFlow's attrs hold a serialised message. These give what podsim's own graphs write.

#pragma once

#include <string>

#include "podsim/sim/model/graph.h"

namespace podsim {

// An OpSharding as XLA's text. Text that is no such message stays as it is.
std::string ShardingText(const std::string& serialized);
// Replaces a `topology` with its mesh_shape, num_tasks, num_tpu_devices_per_task and
// device_coordinates, and a sharding with its text.
void DecodeTpuAttrs(NodeDef& node);

}  // namespace podsim
