#pragma once

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/runtime/collective_spec.h"
#include "podsim/sim/topology/topology.h"
#include "podsim/tests/support.h"

namespace podsim {

inline Topology DrawMachine() {
  const std::vector<std::string> machines = {
      Cat(R"({"preset": "switch", "count": )", Draw(1, 14), "}"),
      Cat(R"({"preset": "torus", "dims": [)", Draw(1, 7), ",", Draw(1, 6), "]}"),
      R"({"preset": "torus", "dims": [3, 2, 2]})",
      R"({"preset": "tpu-v3-8", "slices": 2})",
      R"("tpu-v5e-16")",
      Cat(R"({"hosts": [{"count": )", Draw(1, 6), R"(, "devices": [{"type": "CPU"},
          {"type": "GPU", "launch_overhead": "2us", "count": )",
          Draw(1, 4), "}]}]}")};
  return Topology::FromJson(machines[Draw(0, static_cast<int>(machines.size()) - 1)]);
}

// One that suits every device of the machine together.
inline CollectiveSpec DrawCollective(const Topology& machine) {
  CollectiveSpec spec{.op = static_cast<CollectiveOp>(Draw(0, 5)),
                      .reduce = static_cast<Reduction>(Draw(0, 3)),
                      .algorithm = static_cast<Algorithm>(Draw(0, 7))};
  if (spec.algorithm == Algorithm::kTorus && machine.device(machine.numbered()[0]).coords.empty()) {
    spec.algorithm = Algorithm::kHierarchical;
  }
  const std::vector<int> targets = DrawPermutation(machine.id_limit());
  for (int source = Draw(0, 1);
       source < machine.id_limit() && spec.op == CollectiveOp::kCollectivePermute; ++source) {
    spec.pairs.emplace_back(source, targets[source]);
  }
  return spec;
}

}  // namespace podsim
