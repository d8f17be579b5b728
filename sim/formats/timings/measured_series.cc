#include "podsim/sim/formats/timings/measured_series.h"

#include <utility>

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/topology/hardware/possible_kinds.h"

namespace podsim {

void AddSeries(const MachineSource& source, TimingSeries series, const FilePosition& place,
               TimingFile& file) {
  const absl::Status status = RequireKnownKind(series.topology, "the rate of the links");
  if (!status.ok()) throw BadInput(place, std::string(status.message()));
  file.series.push_back(
      {std::move(series), place, source.Identity(),
       [source](const CollectiveModel& model) { return source.FileWith(model); }});
}

std::vector<int> FirstDevices(const Topology& topology, std::optional<int64_t> count,
                              const FilePosition& place) {
  std::vector<int> ids = topology.ids();
  if (count > std::ssize(ids))
    throw BadInput(
        place, Cat("the timings are of ", *count, " devices, but the topology has ", ids.size()));
  ids.resize(count.value_or(ids.size()));
  return ids;
}

}  // namespace podsim
