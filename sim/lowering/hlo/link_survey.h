#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/lowering/run_hlo.h"
#include "podsim/sim/sharding/device_mesh.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// Runs exchanges alone on a machine without faults, and each kind only once.
class LinkSurvey {
 public:
  // The arguments must outlive it.
  LinkSurvey(const Topology& topology, const Dataflow& flow, const std::vector<int>& order)
      : topology_(topology), flow_(flow), order_(order) {}

  // Empty past the limits, or where there is no route.
  const std::optional<LinkUse>& Of(const FlowNode& exchange);

 private:
  const Topology& topology_;
  const Dataflow& flow_;
  const std::vector<int>& order_;
  std::map<std::tuple<std::string_view, int64_t, DeviceGroups>, std::optional<LinkUse>> known_;
};

}  // namespace podsim
