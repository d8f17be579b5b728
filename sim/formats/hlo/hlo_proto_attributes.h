#pragma once

#include <string>
#include <vector>

#include "podsim_hlo.pb.h"

namespace podsim {

// The attributes that podsim reads, each after a comma. `called` names the instruction's
// computations. Throws BadInput, without a place.
std::string HloAttributesText(const hlo_proto::Module& module, const hlo_proto::Instruction& op,
                              const std::vector<std::string>& called);

// Such as "{{0}: (1, {})}".
std::string HloAliasesText(const google::protobuf::RepeatedPtrField<hlo_proto::Alias>& aliases);

std::string HloFrontendAttributesText(const hlo_proto::Attributes& attributes);

}  // namespace podsim
