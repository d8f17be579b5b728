// A module that the cluster times, while someone else computes its values. It is never refused for
// what podsim does not know. An op of unknown cost takes the time of its bytes, and a loop that the
// small arguments do not decide takes one turn. Its usage lists both.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "podsim/sim/lowering/run_hlo.h"
#include "podsim/sim/runtime/executor/timed_work.h"

namespace podsim {

struct FlowNode;
struct ModuleSource;

// Of all the launches of a module that have ended well. Figures are those of the mean device.
struct ModuleUsage {
  std::string name;
  int devices = 0;
  HloMemory memory;
  int64_t launches = 0;
  Duration time{0};
  double flops = 0;
  double model_flops = 0;
  std::vector<HloCollective> collectives;
  // While there is either, its time is only a lower bound. Each loop has its name first.
  std::vector<std::string> uncosted_ops;
  std::set<std::string> guessed_loops;
  std::set<std::string> guessed_branches;
  // The places of attention that was timed as HloOptions::attention says.
  std::vector<std::string> attention;
};

class TimedModule {
 public:
  // Of `options`, costs, trip counts and branches that name nothing in the module are passed over.
  // Throws BadInput for a malformed instruction.
  static absl::StatusOr<TimedModule> Compile(Cluster& cluster, const HloModule& module,
                                             HloOptions options);

  const std::shared_ptr<ModuleUsage>& usage() const { return usage_; }
  // The parameters that its loops and branches go by, if a launch is given their values.
  const std::vector<int>& steering_parameters() const { return steering_parameters_; }
  // What a launch takes on each device, in bytes.
  int64_t temporary_bytes() const { return temporary_bytes_; }
  const std::vector<int64_t>& result_bytes() const { return result_bytes_; }
  // A line for each of the largest buffers at its peak, but for its arguments.
  std::vector<std::string> DescribeLargestBuffers() const;

  // By result: the parameter whose memory it takes.
  const std::vector<std::optional<int>>& donors() const { return donors_; }

  // Each share has a value for each steering parameter.
  absl::StatusOr<TimedLaunch> Launch(std::vector<TimedShare> shares) const {
    return StartTimedLaunch(code_, std::move(shares));
  }
  // Waits for one of its launches, and adds it to the usage if it ends well. Call it once.
  absl::StatusOr<RunResult> Finish(const TimedLaunch& launch) const;

  // For arguments that are the same on every device, of which some have values: the results that
  // follow from those without a loop or a collective, through arrays of at most so many elements.
  // The other results are shape-only.
  std::vector<Tensor> EvaluateUniform(const std::vector<Tensor>& arguments,
                                      int64_t most_elements) const;

 private:
  explicit TimedModule(std::shared_ptr<ModuleSource> source) : source_(std::move(source)) {}

  void Count(const RunResult& result, const Execution& execution) const;

  std::shared_ptr<ModuleSource> source_;
  std::shared_ptr<const ExecutableCode> code_;
  std::vector<std::optional<int>> donors_;
  std::shared_ptr<ModuleUsage> usage_ = std::make_shared<ModuleUsage>();
  std::vector<const FlowNode*> tallied_;
  std::vector<int> steering_parameters_;
  int64_t temporary_bytes_ = 0;
  std::vector<int64_t> result_bytes_;
};

// Whether the launch has ended, well or not.
bool HasEnded(const TimedLaunch& launch);

}  // namespace podsim
