// Backends of callbacks: a right one passes, and each wrong one is caught and shrunk.
#include "podsim/fakes/fake_device.h"
#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/random.h"
#include "podsim/sim/lowering/hlo/primitives.h"
#include "podsim/sim/lowering/tf_interpreter/list_ops.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/scenario/validate.h"
#include "podsim/tests/support.h"
#include "podsim/tools/reports/escape.h"

namespace podsim {
namespace {

Graph WithEachNode(const Graph& graph, const std::function<void(NodeDef&)>& change) {
  Graph changed = graph.WithoutNodes();
  for (int node = 0; node < graph.size(); ++node) {
    NodeDef def = graph.Def(node);
    change(def);
    changed.Add(def);
  }
  return changed;
}

// podsim's own function, with its result spoiled.
template <typename Result, typename... Arguments>
Backend Spoiled(Backend::Callback<Result, Arguments...> Backend::* step,
                const std::type_identity_t<std::function<void(Result&)>>& spoil) {
  Backend backend;
  backend.*step = [step, spoil](Arguments... arguments) {
    absl::StatusOr<Result> result = (Backend::Reference().*step)(arguments...);
    if (result.ok()) spoil(*result);
    return result;
  };
  return backend;
}

Backend PlacerThatChanges(const std::function<void(NodeDef&)>& change) {
  return {
      .place = [change](const Graph& graph, const Topology& topology, const PlaceOptions& options) {
        return PlaceGraph(WithEachNode(graph, change), topology, options);
      }};
}

Backend CollectiveThatChanges(const std::function<void(CollectiveRequest&)>& change) {
  return {.collective = [change](Cluster& cluster, CollectiveRequest request) {
    change(request);
    return RunCollective(cluster, request);
  }};
}

std::map<std::string, Backend> FaultyBackends() {
  std::map<std::string, Backend> all;
  all["SwapsTwoTiles"] =
      Spoiled(&Backend::shard, [](Tiles& tiles) { std::swap(tiles.front(), tiles.back()); });
  all["IgnoresColocation"] = PlacerThatChanges([](NodeDef& node) { node.colocate_with.clear(); });
  all["IgnoresKernels"] = PlacerThatChanges([](NodeDef& node) { node.kernels = {"CPU", "GPU"}; });
  all["ReversesCores"] = Spoiled(&Backend::plan_cores, [](CorePlan& plan) {
    for (auto& cores : plan) std::ranges::reverse(cores);
  });
  all["CompilesOnTheLastHost"] = Spoiled(&Backend::assign_cores, [](CoreAssignment& cores) {
    cores.compilation_device = cores.hosts.back().back();
  });
  all["RewritesOntoReversedCores"] = Spoiled(&Backend::tpu_rewrite, [](TpuRewrite& rewrite) {
    std::ranges::reverse(rewrite.assignment.devices);
  });
  all["DropsAnAddend"] = CollectiveThatChanges([](CollectiveRequest& request) {
    Tensor& last = request.inputs.back();
    if (request.spec.op == CollectiveOp::kAllReduce && request.inputs.size() > 2)
      last = *Tensor::Filled(last.dtype(), last.shape(), 0);
  });
  all["SortsItsGroups"] = CollectiveThatChanges([](CollectiveRequest& request) {
    for (std::vector<int>& group : request.groups) std::ranges::sort(group);
  });
  all["KeepsMeshesInIdOrder"] =
      Spoiled(&Backend::mesh, [](DeviceGrid& grid) { std::ranges::sort(grid.device_ids); });
  all["ForgetsControlTransfers"] = Spoiled(&Backend::partition, [](Partition& cut) {
    std::erase_if(cut.transfers, [](const PartitionTransfer& transfer) {
      return transfer.tensor.starts_with('^');
    });
  });
  all["HoistsNothing"] =
      Spoiled(&Backend::replicate, [](Replication& plan) { plan.hoisted.clear(); });
  all["LosesACluster"] = Spoiled(&Backend::cluster, [](Clustering& found) {
    found.clusters.resize(std::min<size_t>(1, found.clusters.size()));
  });
  all["AddsWhereItShouldSubtract"].run = [](Cluster& cluster, const Graph& graph,
                                            const GraphRunOptions& options) {
    return RunGraph(
        cluster,
        WithEachNode(graph, [](NodeDef& node) { node.op = node.op == "Sub" ? "AddV2" : node.op; }),
        options);
  };
  return all;
}

class FaultyBackend : public ::testing::TestWithParam<std::string> {};

TEST_P(FaultyBackend, IsCaughtAndShrunk) {
  const Backend backend = FaultyBackends().at(GetParam());
  for (const uint64_t seed : {0, 1, 2}) {
    const Findings found = Fuzz(backend, {.seed = seed, .count = 500, .devices = &FakeDevices()});
    ASSERT_EQ(found.differences.size(), 1) << found.tally.ToString();
    const std::string& text = found.differences[0].scenario;
    const auto small = JsonDocument::Parse(text);
    if (const std::optional<Json> graph = small->root().Find("graph")) {
      EXPECT_LE(graph->size(), 5) << text;
    } else {
      EXPECT_LE(Topology::FromJson(JsonText(small->root()["topology"])).numbered().size(), 4)
          << text;
    }
    const TemporaryFolder folder;
    const std::string file = folder.Write("small.json", text);
    EXPECT_EQ(Validate(backend, file, {.devices = &FakeDevices()}).differences.size(), 1) << text;
    EXPECT_EQ(Validate(Backend::Reference(), file, {.devices = &FakeDevices()}).Failures(), "");
  }
}

std::vector<std::string> FaultNames() {
  std::vector<std::string> names;
  for (const auto& [name, backend] : FaultyBackends()) names.push_back(name);
  return names;
}

INSTANTIATE_TEST_SUITE_P(Fuzz, FaultyBackend, ::testing::ValuesIn(FaultNames()),
                         [](const auto& test) { return test.param; });

class PlantedBug : public ::testing::TestWithParam<std::string> {};

TEST_P(PlantedBug, IsFoundWithin500CasesAndShrunk) {
  const TemporaryFolder folder;
  const std::string backend = ShellWords(
      {"python3", PODSIM_ROOT "/tests/validation/faulty_backend.py", PODSIM_PROGRAM, GetParam()});
  const ProgramRun run = Podsim({"fuzz", "--backend", backend, "--count", "500", "--max-failures",
                                 "1", "--out", folder.path()});
  ASSERT_THAT(run.out, HasSubstr("): outputs")) << run.err;
  const std::string file = std::filesystem::directory_iterator(folder.path())->path().string();
  EXPECT_LT(ReadFile(file).size(), 3000);
  EXPECT_EQ(Podsim({"validate", "--backend", backend, file}).status, 1);
  EXPECT_EQ(Podsim({"validate", "--backend", ShellWords({PODSIM_PROGRAM, "serve"}), file}).status,
            0);
}

INSTANTIATE_TEST_SUITE_P(Fuzz, PlantedBug,
                         ::testing::Values("reduces_wide_integers_as_doubles",
                                           "gathers_whole_words",
                                           "leaves_a_partial_chunk_unreduced", "passes_over_nans",
                                           "scans_backwards_inclusively", "truncates_floor_mod",
                                           "ignores_dilation_when_padding",
                                           "rounds_halves_away_from_zero"),
                         [](const auto& test) { return test.param; });

absl::StatusOr<CorePlan> MyPlanner(const Topology& topology, const PlanCoresOptions& options) {
  return PlanCores(topology, options);
}

TEST(MyPlanner, AgreesWithPodsim) {
  Backend mine;
  mine.plan_cores = MyPlanner;
  EXPECT_EQ(Validate(mine, PODSIM_ROOT "/scenarios/tpu").Failures(), "");
  EXPECT_EQ(Fuzz(mine, {.count = 500}).Failures(), "");
}

TEST(Fuzz, EveryStepGetsValidAndInvalidInput) {
  const ProgramRun printed = Podsim({"fuzz", "--print", "--count", "3200"});
  std::map<std::string, std::array<int, 2>> outcomes;
  for (const std::string_view line : Split(Trim(printed.out), '\n')) {
    for (const StepResult& step :
         Scenario::Parse(std::string(line)).at(0).Run({.devices = &FakeDevices()}).steps)
      ++outcomes[step.kind].at(step.failures.empty() ? 0 : 1);
  }
  EXPECT_EQ(outcomes.size(), 16);
  for (const auto& [kind, counts] : outcomes) {
    EXPECT_GT(counts[0], counts[1]) << kind;
    EXPECT_TRUE(counts[1] > 0 || kind == "layout") << kind;
  }
  const Findings found = Fuzz(Backend::Reference(), {.count = 800, .devices = &FakeDevices()});
  EXPECT_EQ(found.Failures(), "");
  EXPECT_GT(found.tally.count(Verdict::kAgreed), 750);
}

TEST(Fuzz, EveryKernelAndOpcodeHasAGenerator) {
  const std::string cases = Podsim({"fuzz", "--print", "--steps", "run", "--count", "1200"}).out;
  std::vector<std::string_view> ops = ListOpNames();
  for (const TfKernel* kernel : AllTfKernels()) ops.push_back(kernel->name);
  for (const std::string_view op : ops)
    EXPECT_NE(cases.find(Cat(R"("name":"op","op":")", op, "\"")), std::string::npos) << op;
  for (const std::string_view opcode : OpcodesWithKernels()) {
    // XLA takes it only from its own passes.
    if (opcode == "bitcast") continue;
    EXPECT_NE(cases.find(Cat(" ", opcode, "(")), std::string::npos) << opcode;
  }
}

// One refusal would hide all the other ops.
TEST(Fuzz, AGraphOfManyOpsIsNeverRefused) {
  const ProgramRun printed = Podsim({"fuzz", "--print", "--steps", "run", "--count", "480"});
  int graphs = 0;
  for (const std::string_view line : Split(Trim(printed.out), '\n')) {
    if (line.find(R"("p0/op")") == std::string_view::npos) continue;
    EXPECT_EQ(FailuresOf(std::string(line)), "");
    ++graphs;
  }
  EXPECT_EQ(graphs, 120);
}

TEST(Fuzz, GraphsAndModulesKeepToAVendorsLimits) {
  const BackendScope scope{.steps = {"run"}, .dtypes = {DType::kF32, DType::kS32}, .max_nodes = 30};
  const Findings found =
      Fuzz(Backend::Reference(), {.count = 150, .scope = scope, .devices = &FakeDevices()});
  EXPECT_EQ(found.Failures(), "");
  EXPECT_GT(found.tally.count(Verdict::kAgreed), 135) << found.tally.ToString();
}

// Builds with other compilers must agree on this. A change to a generator changes it on purpose.
TEST(Fuzz, ASeedGivesTheSameScenariosEverywhere) {
  EXPECT_EQ(Mix(0, Podsim({"fuzz", "--print", "--count", "800"}).out), 0x3400557b0842ee29U);
}

TEST(Fuzz, KeepsToAVendorsMachineAndLimits) {
  const ProgramRun printed =
      Podsim({"fuzz", "--print", "--count", "100", "--steps", "collective", "--topology", "dgx-1",
              "--ops", "all_gather", "--dtypes", "bf16", "--max-elements", "4"});
  for (const std::string_view line : Split(Trim(printed.out), '\n')) {
    const auto scenario = JsonDocument::Parse(std::string(line));
    const Json step = *scenario->root()["steps"].At(0);
    EXPECT_EQ(scenario->root()["topology"].AsString(), "dgx-1");
    EXPECT_EQ(step["op"].AsString(), "all_gather");
    EXPECT_EQ((*step["inputs"].At(7))["dtype"].AsString(), "bf16");
    EXPECT_LE((*step["inputs"].At(7))["values"].size(), 4);
  }
}

TEST(Callbacks, NothingComparedIsAFailure) {
  EXPECT_THAT(Validate({}, PODSIM_ROOT "/scenarios/tpu").Failures(),
              HasSubstr("nothing was compared"));
}

TEST(Callbacks, AResultOutOfRangeIsReported) {
  const Backend wild =
      Spoiled(&Backend::place, [](Placement& placed) { std::ranges::fill(placed.devices, 1000); });
  EXPECT_THAT(Fuzz(wild).Failures(),
              HasSubstr("the callback for place failed: its result has the device index 1000"));
}

TEST(Callbacks, ASumInAnotherOrderAgrees) {
  for (const Algorithm algorithm : {Algorithm::kTree, Algorithm::kDirect}) {
    const Backend other = CollectiveThatChanges(
        [&](CollectiveRequest& request) { request.spec.algorithm = algorithm; });
    const BackendScope sums{.ops = {"all_reduce"},
                            .dtypes = {DType::kBf16, DType::kF16, DType::kF32}};
    EXPECT_EQ(Fuzz(other, {.count = 300, .scope = sums, .devices = &FakeDevices()}).Failures(), "");
  }
}

}  // namespace
}  // namespace podsim
