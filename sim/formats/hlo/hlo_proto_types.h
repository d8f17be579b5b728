// The text of a binary module's types and constants. Each function throws BadInput, without a
// place.
#pragma once

#include <string>

#include "podsim_hlo.pb.h"

namespace podsim {

// Such as "f32[2,4]{1,0:T(8,128)}".
std::string HloTypeText(const hlo_proto::Shape& shape);

// A flat list in row-major order. It is elided where the type has no values in podsim.
std::string HloLiteralText(const hlo_proto::Literal& literal);

}  // namespace podsim
