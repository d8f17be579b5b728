// The keys that several steps on graphs take, for structs that derive from the options.

#pragma once

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/model/graph.h"
#include "podsim/sim/placement/placer.h"
#include "podsim/sim/replication/replication.h"
#include "podsim/sim/scenario/steps/step.h"
#include "podsim/sim/topology/topology.h"
#include "podsim/sim/tpu/assign_cores.h"
#include "podsim/sim/tpu/tpu_mesh.h"

namespace podsim {

// Takes nested lists too, so that a plan's `coords` can be an assignment.
struct FlatListCodec {
  PODSIM_CODEC_FUNCTIONS(std::vector<int>);
};

template <>
struct Table<TpuMesh> {
  static constexpr std::string_view kName = "tpu_topology";
  static Fields<TpuMesh> Make();
};

template <typename Struct>
Fields<Struct> PlaceFields() {
  return {Optional<&PlaceOptions::soft_placement>("soft_placement",
                                                  "Lets requests that cannot be met give way."),
          Optional<&PlaceOptions::default_device>("default_device",
                                                  "Preferred wherever it is a candidate."),
          Optional<&PlaceOptions::explain>("explain", "Nodes whose placement to explain.")};
}

template <typename Struct>
Fields<Struct> TpuFields() {
  return {Optional<&TpuOptions::device_assignment, FlatListCodec>(
              "device_assignment",
              "For a TPU region: x, y, z, core for each logical core of each replica."),
          Optional<&TpuOptions::tpu_topology>("tpu_topology", "Default: from the TPUs' coords."),
          Optional<&TpuOptions::slice>("slice", "For a TPU region: which slice of the topology.")};
}

// The scenario's graph. If it has regions, their expansion, which `storage` keeps.
absl::StatusOr<const Graph*> WithoutRegions(const StepContext& context, const TpuOptions& options,
                                            Graph& storage);
// Writes compilation_device, devices, hosts and any device_ids.
void WriteAssignment(const CoreAssignment& assignment, const Topology& topology, JsonWriter& out);

}  // namespace podsim
