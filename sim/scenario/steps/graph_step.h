// `run` on the scenario's graph.

#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/lowering/run_graph.h"
#include "podsim/sim/model/json/model_json.h"
#include "podsim/sim/model/tensor_literal.h"
#include "podsim/sim/placement/placer.h"
#include "podsim/sim/replication/replication.h"
#include "podsim/sim/scenario/display/display.h"
#include "podsim/sim/scenario/steps/graph_fields.h"
#include "podsim/sim/scenario/steps/simulated_step.h"
#include "podsim/sim/scenario/steps/step.h"

namespace podsim {

struct GraphInput : PlaceOptions, TpuOptions {
  Keyed<TensorLiteral> feeds;
  std::vector<std::string> fetch;
  CompileOptions compile;
  bool shape_only = false;
  // Set if it is wanted. There is one kind.
  std::optional<int> check;
};

inline constexpr std::array<std::string_view, 1> kCheckNames = {"against_one_device"};

template <>
struct Table<CompileOptions> {
  static constexpr std::string_view kName = "compile";
  static Fields<CompileOptions> Make();
};

template <typename Struct>
Fields<Struct> GraphFields() {
  using I = GraphInput;
  return PlaceFields<Struct>() + TpuFields<Struct>() +
         Fields<Struct>{
             Optional<&I::feeds>("feeds", "For a graph: a node or a tensor, and its value."),
             Optional<&I::fetch>("fetch",
                                 "For a graph: tensors, or \"^node\". Default: every node runs."),
             Optional<&I::compile>("compile",
                                   "For a graph: what XLA compiles, and how long that takes."),
             Optional<&I::shape_only>("shape_only",
                                      "For a graph: it needs no feeds or initialisers."),
             Optional<&I::check, EnumCodec<int, kCheckNames>>(
                 "check", "For a graph: compares each node's values with a run on one device.")};
}

absl::Status AnswerGraph(const GraphInput& input, const SimulationInput& simulation,
                         const StepContext& context, JsonWriter& out);

}  // namespace podsim
