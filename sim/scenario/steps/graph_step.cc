#include "podsim/sim/scenario/steps/graph_step.h"

#include <algorithm>
#include <set>

#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/model/json/model_json.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/runtime/cluster.h"
#include "podsim/sim/scenario/steps/op_cost_fields.h"
#include "podsim/sim/scenario/steps/sharded_input.h"
#include "podsim/sim/scenario/steps/step_tensors.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {
namespace {

// Of a long path, only its longest steps are listed.
void WritePath(const std::vector<PathStep>& path, const Topology& topology, JsonWriter& out) {
  constexpr size_t kMostListed = 200;
  std::vector<int> listed = CountUp(std::ssize(path));
  std::stable_sort(listed.begin(), listed.end(), [&](int a, int b) {
    return path[a].end - path[a].start > path[b].end - path[b].start;
  });
  listed.resize(std::min(listed.size(), kMostListed));
  std::sort(listed.begin(), listed.end());
  out.Member("critical_path_steps", path.size()).Key("critical_path").BeginArray();
  for (const int i : listed) {
    out.BeginObject()
        .Member("node", path[i].node)
        .Member("kind", path[i].kind)
        .Member("device", topology.full_name(path[i].device));
    out.Member("start_ns", ToNanoseconds(path[i].start))
        .Member("end_ns", ToNanoseconds(path[i].end))
        .EndObject();
  }
  out.EndArray();
}

void WriteRaces(const std::vector<GraphRace>& races, JsonWriter& out) {
  out.Key("races").BeginArray();
  for (const GraphRace& race : races)
    out.BeginObject()
        .Member("variable", race.variable)
        .Member("nodes", std::array{race.first, race.second})
        .EndObject();
  out.EndArray();
}

void WriteFindings(const GraphResult& result, const Topology& topology, JsonWriter& out) {
  // An empty list would claim that there are none.
  if (!result.races.empty() || !result.may_have_more_races) WriteRaces(result.races, out);
  out.Key("compiles").BeginArray();
  for (const GraphCompile& compile : result.compiles) {
    out.BeginObject()
        .Member("name", compile.name)
        .Member("device", topology.full_name(compile.device))
        .Member("compile_device_type", compile.compile_device_type);
    out.Member("device_api", compile.uses_device_api)
        .Member("time_ns", ToNanoseconds(compile.time))
        .EndObject();
  }
  out.EndArray().Key("shape_only_ops").BeginArray();
  for (const GraphShapeOnlyOp& nodes : result.shape_only_ops) {
    out.BeginObject()
        .Member("op", nodes.op)
        .Member("count", nodes.count)
        .Member("node", nodes.first)
        .Member("why", nodes.why)
        .EndObject();
  }
  out.EndArray().Member("warnings", result.warnings);
}

}  // namespace

Fields<CompileOptions> Table<CompileOptions>::Make() {
  using O = CompileOptions;
  return {
      Optional<&O::auto_cluster>("auto_cluster",
                                 "Compiles the clusters that the step `cluster` gives."),
      Optional<&O::min_size>("min_size", "As in `cluster`."),
      Optional<&O::cpu_global_jit>("cpu_global_jit", "As in `cluster`."),
      Optional<&O::xla_devices>("xla_devices", "Allows XLA_CPU and XLA_GPU devices."),
      Optional<&O::on_demand>("on_demand", "Compiles each other op by itself."),
      Optional<&O::device_api>("device_api", "The device types whose programs go through PJRT."),
      Optional<&O::time>("time", "Of each compile. Default: 50 ms."),
      Optional<&O::time_per_op>("time_per_op", "Added for each op. Default: 1 ms."),
      Optional<&O::device_api_overhead>("device_api_overhead",
                                        "Of each call through PJRT. Default: 2 us.")};
}

absl::Status AnswerGraph(const GraphInput& input, const SimulationInput& simulation,
                         const StepContext& context, JsonWriter& out) {
  if (context.graph.size() == 0)
    return Refuse(
        Reason::kInvalidGraph,
        R"(there is nothing to run: give the scenario a "graph", or the step "programs" or "hlo")");
  GraphRunOptions options{{},
                          input.fetch,
                          input,
                          input,
                          input.compile,
                          input.shape_only,
                          input.check.has_value(),
                          context.seed,
                          simulation.op_costs};
  std::vector<const TensorLiteral*> literals;
  for (const auto& [name, literal] : input.feeds) literals.push_back(&literal);
  PODSIM_ASSIGN_OR_RETURN(const std::vector<Tensor> tensors,
                          MaterializeAll(literals, context, [&](size_t i) {
                            return Cat("the feed ", Quoted(input.feeds[i].first));
                          }));
  for (size_t i = 0; i < tensors.size(); ++i)
    options.feeds.emplace_back(input.feeds[i].first, tensors[i]);
  return Simulate(simulation, context, out, [&](Cluster& cluster) {
    PODSIM_ASSIGN_OR_RETURN(const GraphResult result,
                            context.backend->run(cluster, context.graph, options));
    std::vector<std::optional<Tensor>> outputs;
    for (const auto& [name, tensor] : result.outputs) outputs.emplace_back(tensor);
    PODSIM_RETURN_IF_ERROR(CheckValueCount(outputs, context));
    std::set<std::string_view> written;
    out.Key("outputs").BeginObject();
    for (const auto& [name, tensor] : result.outputs) {
      const bool is_first_fetch = written.insert(name).second;
      if (!is_first_fetch) continue;
      out.Key(name);
      WriteOutput(tensor, context, out);
    }
    out.EndObject();
    WriteRunResult(context.topology, result.run, out);
    // No measurement stands behind the time that TensorFlow takes between ops.
    CalibratedParts calibration = result.run.calibration;
    calibration.overheads = false;
    WriteCalibration(calibration, out);
    WriteUncostedOps(result.uncosted_ops, out);
    if (input.check) out.Member("checked", result.checked);
    WritePath(result.critical_path, context.topology, out);
    WriteFindings(result, context.topology, out);
    return absl::OkStatus();
  });
}

}  // namespace podsim
