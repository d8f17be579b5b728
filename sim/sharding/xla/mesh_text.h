// Text that names the axes of a mesh: Shardy's shardings, and XLA's shardings and replica groups
// over a mesh. Each may name a part of an axis, as in "x":(2)4.

#pragma once

#include <optional>
#include <string_view>

#include "absl/status/statusor.h"

#include "podsim/sim/sharding/device_mesh.h"
#include "podsim/sim/sharding/sharding.h"
#include "podsim/sim/sharding/xla/xla_scanner.h"

namespace podsim {

// Whether a sharding's text is Shardy's.
bool IsShardy(std::string_view text);
// `#sdy.sharding<...>`. Its mesh is inline, or declared in the same text, or else `mesh`.
absl::StatusOr<Sharding> ParseShardy(std::string_view text,
                                     const std::optional<DeviceMesh>& mesh = std::nullopt);

// Whether one of XLA's meshes comes next.
bool IsAtXlaMesh(XlaScanner scanner);
// `{mesh['a'=2,'b'=4], [{'b'}, {}]}`
absl::StatusOr<Sharding> ParseXlaNamedSharding(std::string_view text);
// `mesh['a'=2,'b'=4], device_ids=([2,4]T(1,0)) {'a'}`.
absl::StatusOr<DeviceGroups> ScanMeshGroups(XlaScanner& scanner);

}  // namespace podsim
