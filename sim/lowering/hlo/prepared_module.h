// A module that is ready to be emitted for one cluster: flattened, checked against the options,
// given its devices and costs, and rewritten. RunHlo and CompileHlo both start here.
#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/lowering/hlo/emit.h"
#include "podsim/sim/lowering/hlo/link_survey.h"
#include "podsim/sim/lowering/hlo/needed_values.h"
#include "podsim/sim/lowering/run_hlo.h"

namespace podsim {

class PreparedModule {
 public:
  // The cluster and the options must outlive it. Throws BadInput for a malformed instruction.
  PreparedModule(Cluster& cluster, HloModule module, const HloOptions& options);
  PreparedModule(const PreparedModule&) = delete;
  PreparedModule& operator=(const PreparedModule&) = delete;

  // Call it once, and first. It fills in what a result can say before any run.
  absl::Status Prepare(HloResult& result);

  const Dataflow& flow() const { return flow_; }
  // The id at each position.
  const std::vector<int>& order() const { return order_; }
  int IndexAt(size_t position) const { return *topology_.IndexOfId(order_[position]); }
  Device& DeviceAt(size_t position) const { return cluster_.device(IndexAt(position)); }
  LinkSurvey& survey() { return survey_; }

  HloMemory MemoryAt(size_t position);
  // Says what does not fit, and what takes the most.
  absl::Status OutOfMemory(size_t position, const HloMemory& memory) const;
  EmittedCode Emit(const ValueNeeds& needs, bool guesses_loops = false) const;

 private:
  absl::Status ChooseDevices(HloResult& result);
  void MatchCompilerToDevices(HloResult& result);
  absl::Status CheckInputs() const;

  void Rewrite(HloResult& result);

  Cluster& cluster_;
  const Topology& topology_;
  const HloOptions& options_;
  HloModule module_;
  Dataflow flow_;
  std::vector<int> order_;
  LinkSurvey survey_{topology_, flow_, order_};
  // By a device's padding and alignment, which are all that a plan depends on.
  std::map<std::pair<std::optional<bool>, std::optional<int64_t>>, HloMemory> plans_;
};

// Such as "1 GiB in the temporary dot.3, f32[8,2], from train.py:12".
std::string DescribeBuffer(const HloBuffer& buffer);

}  // namespace podsim
