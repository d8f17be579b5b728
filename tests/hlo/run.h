// Runs HLO text in the tests.

#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/fakes/fake_device.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/engine/fault.h"
#include "podsim/sim/formats/topology_file.h"
#include "podsim/sim/hlo/hlo_module.h"
#include "podsim/sim/lowering/run_hlo.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/runtime/cluster.h"
#include "podsim/tests/support.h"

namespace podsim {

struct HloTest {
  std::string topology = "cpu-1";
  HloOptions options;
  std::vector<Fault> faults;
  bool fast_paths = true;

  // `text` is a whole module, or just the instructions of its entry.
  absl::StatusOr<HloResult> Run(const std::string& text) const {
    const bool is_whole =
        text.find("HloModule") != std::string::npos || text.find("ENTRY") != std::string::npos;
    PODSIM_ASSIGN_OR_RETURN(
        const HloModule module,
        HloModule::Parse(is_whole ? text : Cat("HloModule m\nENTRY e {\n", text, "\n}"), "m.hlo"));
    Cluster cluster(LoadTopology(topology), FakeDevices(), {.fast_paths = fast_paths});
    for (const Fault& fault : faults) PODSIM_RETURN_IF_ERROR(cluster.Inject(fault));
    return RunHlo(cluster, module, options);
  }

  // For a module without parameters: such as "1 2, 3; 4 5, 6", by device and then by result.
  std::string Values(const std::string& text, int devices = 1) const {
    HloTest test = *this;
    test.options.inputs.emplace(devices);
    const absl::StatusOr<HloResult> result = test.Run(text);
    if (!result.ok()) return Outcome(result);
    std::vector<std::string> by_device;
    for (const std::vector<Tensor>& outputs : result->outputs) {
      std::vector<std::string> results;
      for (const Tensor& output : outputs)
        results.push_back(output.has_values() ? Join(output.ToDoubles(), " ") : "?");
      by_device.push_back(Join(results));
    }
    return Join(by_device, "; ");
  }
};

inline constexpr std::string_view kAddF32 =
    "add { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }\n";

}  // namespace podsim
