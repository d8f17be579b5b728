// Text that names the axes of a mesh: Shardy's shardings, and XLA's shardings and replica groups
// over a mesh. Each may name a part of an axis, as in "x":(2)4.

#pragma once

#include <optional>
#include <string_view>

#include "absl/status/statusor.h"

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/support/text_cursor.h"
#include "podsim/sim/sharding/device_mesh.h"
#include "podsim/sim/sharding/sharding.h"

namespace podsim {

// Whether a sharding's text is Shardy's.
bool IsShardy(std::string_view text);
// `#sdy.sharding<...>`. Its mesh is inline, or declared in the same text, or else `mesh`.
absl::StatusOr<Sharding> ParseShardy(std::string_view text,
                                     const std::optional<DeviceMesh>& mesh = std::nullopt);

// `{mesh['a'=2,'b'=4], [{'b'}, {}]}`
bool IsXlaNamedSharding(std::string_view text);
absl::StatusOr<Sharding> ParseXlaNamedSharding(std::string_view text);

// The refusal of a sharding in any of its texts.
absl::Status UnreadableSharding(std::string_view text, const BadInput& error);

// Whether one of XLA's meshes comes next.
bool IsAtXlaMesh(TextCursor in);
// `mesh['a'=2,'b'=4], device_ids=([2,4]T(1,0)) {'a'}`. Throws BadInput.
DeviceGroups ScanMeshGroups(TextCursor& in);

}  // namespace podsim
