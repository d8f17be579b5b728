#include "podsim/sim/topology/hardware/slice_shapes.h"

#include <algorithm>
#include <vector>

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/topology/hardware/tpu_generations.h"

namespace podsim {
namespace {

// By slice number, the smallest box around its devices' coords.
std::map<int, std::vector<int>> SliceBounds(const TopologySpec& spec) {
  std::map<int, std::vector<int>> slices;
  for (const DeviceSpec& device : spec.devices) {
    if (device.coords.empty()) continue;
    std::vector<int>& bounds = slices[device.slice];
    bounds.resize(std::max(bounds.size(), device.coords.size()), 1);
    for (size_t axis = 0; axis < device.coords.size(); ++axis)
      bounds[axis] = std::max(bounds[axis], device.coords[axis] + 1);
  }
  return slices;
}

absl::Status CheckTwist(const TopologySpec& spec) {
  const std::map<int, TwistedTorus> twisted = TwistedSlices(spec);
  for (const auto& [slice, bounds] : SliceBounds(spec)) {
    if (twisted.contains(slice)) continue;
    return Refuse(Reason::kInvalidTopology, "a slice of ", Join(bounds, "x"),
                  " chips cannot be twisted. Those of k x k x 2k and k x 2k x 2k can, where k is "
                  "a multiple of 4.");
  }
  const auto is_tpu_or_unplaced = [](const DeviceSpec& device) {
    return device.coords.empty() || GenerationOfKind(device.kind) != nullptr;
  };
  if (!twisted.empty() && std::ranges::all_of(spec.devices, is_tpu_or_unplaced))
    return absl::OkStatus();
  return Refuse(Reason::kInvalidTopology, "'twisted' needs TPUs of a known kind, with coords");
}

absl::Status CheckDimensionOrder(const Topology& topology) {
  constexpr size_t kMostAxes = 6;
  const auto refuse = [](const auto&... pieces) {
    return Refuse(Reason::kInvalidTopology, R"("routing": "dimension_order" )", pieces...);
  };
  const std::map<int, std::vector<int>> slices = SliceBounds(topology.spec());
  if (slices.empty()) return refuse("goes by the devices' \"coords\", and none has any");
  bool needs_links = false;
  for (const auto& [slice, bounds] : slices) {
    if (bounds.size() > kMostAxes) return refuse("takes at most ", kMostAxes, " coords");
    needs_links |= std::ranges::max(bounds) > 1;
  }
  bool has_links = false;
  for (const Link& link : topology.links()) {
    const bool joins_devices = std::max(link.from, link.to) < topology.device_count();
    if (!joins_devices || link.kind != LinkKind::kFabric) continue;
    if (!topology.device(link.from).id || !topology.device(link.to).id) continue;
    for (const int end : {link.from, link.to}) {
      if (topology.device(end).coords.empty())
        return refuse("goes by the devices' \"coords\", and ", topology.ShortName(end),
                      " has none");
    }
    has_links |= !link.one_way;
  }
  if (needs_links && !has_links)
    return refuse("needs two-way fabric links from device to device, and there are none");
  return absl::OkStatus();
}

}  // namespace

std::map<int, TwistedTorus> TwistedSlices(const TopologySpec& spec) {
  std::map<int, TwistedTorus> slices;
  if (!spec.twisted) return slices;
  for (const auto& [slice, bounds] : SliceBounds(spec)) {
    if (bounds.size() != 3) continue;
    const std::optional<TwistedTorus> torus =
        TwistedTorus::OfShape({bounds[0], bounds[1], bounds[2]});
    if (torus) slices.emplace(slice, *torus);
  }
  return slices;
}

absl::Status CheckCoords(const Topology& topology) {
  const TopologySpec& spec = topology.spec();
  if (spec.twisted) PODSIM_RETURN_IF_ERROR(CheckTwist(spec));
  if (spec.routing == Routing::kDimensionOrder) return CheckDimensionOrder(topology);
  return absl::OkStatus();
}

}  // namespace podsim
