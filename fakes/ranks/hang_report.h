// Explains why ranks cannot go on, with each one's place in its script.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

#include "podsim/fakes/ranks/op_graph.h"

namespace podsim::ranks {

// `hosts` say, by rank, what each live host is doing, such as "waits in .item() at train.py:9". The
// refusals blame the devices of the ranks at fault.
absl::Status ReportHang(const OpGraph& graph, const std::vector<std::string>& hosts);
absl::Status ReportMismatch(const OpGraph& graph, const Meeting& meeting);
// Of a call that has not ended.
std::string DescribeTimeout(const OpGraph& graph, int rank, OpId op);

}  // namespace podsim::ranks
