// Builds and runs small graphs in the tests.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/fakes/fake_device.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/engine/fault.h"
#include "podsim/sim/formats/graph_file.h"
#include "podsim/sim/formats/topology_file.h"
#include "podsim/sim/lowering/run_graph.h"
#include "podsim/sim/model/device_name.h"
#include "podsim/sim/model/graph.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/model/tensor_literal.h"
#include "podsim/sim/runtime/cluster.h"
#include "podsim/tests/support.h"

namespace podsim {

inline NodeDef Constant(const std::string& name, const Tensor& value,
                        const DeviceRef& device = {}) {
  const TensorLiteral literal{value.dtype(), value.shape(),
                              Bytes(value.bytes().begin(), value.bytes().end())};
  return {.name = name,
          .op = "Const",
          .device = device,
          .attrs = {{"value", {std::make_shared<const TensorLiteral>(literal)}}}};
}

inline absl::StatusOr<GraphResult> RunOn(const std::string& topology, const Graph& graph,
                                         const GraphRunOptions& options,
                                         const std::vector<Fault>& faults = {}) {
  Cluster cluster(LoadTopology(topology), FakeDevices());
  for (const Fault& fault : faults) PODSIM_RETURN_IF_ERROR(cluster.Inject(fault));
  return RunGraph(cluster, graph, options);
}

// `extension` is that of the file that the text would be in.
inline Graph GraphOf(const std::string& text, const std::string& extension = ".json") {
  return LoadGraph(TemporaryFolder().Write("graph" + extension, text));
}

// Such as "1 2; 3", by fetch.
inline std::string ValuesOf(const absl::StatusOr<GraphResult>& result) {
  if (!result.ok()) return Outcome(result);
  std::vector<std::string> outputs;
  for (const auto& [name, tensor] : result->outputs)
    outputs.push_back(tensor.has_values() ? Join(tensor.ToDoubles(), " ") : tensor.TypeString());
  return Join(outputs, "; ");
}

}  // namespace podsim
