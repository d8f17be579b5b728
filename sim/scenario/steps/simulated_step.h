// What the steps that take virtual time have in common.

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/engine/fault.h"
#include "podsim/sim/engine/json/fault_json.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/model/tensor_literal.h"
#include "podsim/sim/runtime/cluster.h"
#include "podsim/sim/runtime/program.h"
#include "podsim/sim/scenario/steps/op_cost_fields.h"
#include "podsim/sim/scenario/steps/step.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

struct SimulationInput {
  std::vector<Fault> faults;
  bool fast_paths = true;
  // These two are keys of `run` alone.
  std::optional<double> jitter;
  OpCosts op_costs;
};

template <typename Struct>
Fields<Struct> SimulationFields() {
  return {Optional<&SimulationInput::faults>("faults", "For this step, besides the scenario's."),
          Optional<&SimulationInput::fast_paths>(
              "fast_paths", "Off, every transfer and turn is simulated. The answer is the same.")};
}

using ClusterAction = std::function<absl::Status(Cluster&)>;
// Gives `action` a new cluster with the faults. With a `trace_limit` of 0 it records no trace.
absl::Status OnNewCluster(const SimulationInput& input, const StepContext& context,
                          size_t trace_limit, const ClusterAction& action);
// The same for a step's own run. It leaves the step's effects, and writes `trace_hash`.
absl::Status Simulate(const SimulationInput& input, const StepContext& context, JsonWriter& out,
                      const ClusterAction& action);

// These write members of an answer.
void WriteBusiestLink(const Topology& topology, const std::optional<BusiestLink>& link,
                      Duration time, JsonWriter& out);
void WriteRunResult(const Topology& topology, const RunResult& result, JsonWriter& out);
// Where the time of the mean device went, of so many that took part.
void WriteBreakdown(const RunResult& result, int64_t devices, JsonWriter& out);
// `calibrated`, and the `calibration` of each part.
void WriteCalibration(const CalibratedParts& parts, JsonWriter& out);

}  // namespace podsim
