// Times the typed function behind a scenario's first step, with reading and printing left out.
// usage: podsim_benchmarks [Google Benchmark's flags] [SCENARIO_FILE...]
#include <benchmark/benchmark.h>

#include <iostream>

#include "podsim/fakes/fake_device.h"
#include "podsim/sim/formats/graphs/graph_json.h"
#include "podsim/sim/lowering/json/program_json.h"
#include "podsim/sim/placement/placer.h"
#include "podsim/sim/topology/json/topology_json.h"

namespace podsim {
namespace {

void TimePlacer(benchmark::State& state, Json scenario, const Topology& topology) {
  const Graph graph = ReadNodeList(scenario["graph"]);
  while (state.KeepRunning()) {
    const absl::StatusOr<Placement> placed = PlaceGraph(graph, topology);
    if (!placed.ok()) state.SkipWithError(placed.status().ToString().c_str());
  }
}

void TimePrograms(benchmark::State& state, Json programs, const Topology& topology) {
  const Program program = ReadPrograms(programs, topology).value();
  while (state.KeepRunning()) {
    Cluster cluster(topology, FakeDevices());
    const absl::StatusOr<RunResult> result = Execute(cluster, program);
    if (!result.ok()) state.SkipWithError(result.status().ToString().c_str());
  }
}

void TimeFirstStep(benchmark::State& state, const char* path) {
  const auto document = JsonDocument::Load(path);
  const Json scenario = document->root();
  const Topology topology = ReadTopology(scenario["topology"], {});
  const std::optional<Json> programs = scenario["steps"].At(0).value().Find("programs");
  programs ? TimePrograms(state, *programs, topology) : TimePlacer(state, scenario, topology);
}

}  // namespace
}  // namespace podsim

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  for (int i = 1; i < argc; ++i) {
    benchmark::RegisterBenchmark(argv[i], podsim::TimeFirstStep, argv[i])->Iterations(1);
  }
  benchmark::RunSpecifiedBenchmarks();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
