#pragma once

#include <string>

namespace podsim {

// The HLO text of a binary HloProto or HloModuleProto, with the attributes that podsim reads.
// Throws BadInput, for the file of that name.
std::string HloProtoAsText(const std::string& bytes, const std::string& file);

}  // namespace podsim
