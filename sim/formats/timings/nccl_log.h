// The output of nccl-tests and rccl-tests.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "podsim/sim/formats/timings/nccl_table.h"

namespace podsim {

// The tables that they print. Rows that are passed over go into `notes`. Throws BadInput.
std::vector<NcclRun> ReadNcclLog(std::string_view text, const std::string& file,
                                 std::vector<std::string>& notes);

// The same for the file that they write with `-J out.json`.
bool IsNcclJson(std::string_view text);
NcclRun ReadNcclJson(const std::string& text, const std::string& file,
                     std::vector<std::string>& notes);

}  // namespace podsim
