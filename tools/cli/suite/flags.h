// The flags of the commands that run suites.
#pragma once

#include "podsim/sim/scenario/validate.h"
#include "podsim/tools/cli/outputs.h"
#include "podsim/tools/cli/suite/selection.h"
#include "podsim/tools/reports/report_set.h"

namespace podsim {

struct Shard {
  int index = 0;
  int count = 1;
};

// "I/N". Empty for any other text.
std::optional<Shard> ParseShard(std::string_view text);

struct BackendFlags {
  // "tensorflow", "jax", or a command line.
  std::optional<std::string> command;
  // In seconds.
  std::optional<double> timeout;
  // In percent.
  std::optional<double> time_band;
  std::optional<std::string> known_file;
  BackendScope scope;
};

struct RunFlags {
  // The command, and the flags that decide a scenario's answers but for its seeds.
  std::vector<std::string> DecidingArguments() const;
  std::vector<std::string> SeedArguments() const;

  // "run", "validate" or "record".
  std::string command = "run";
  Selection selection;
  ScenarioOptions options;
  BackendFlags backend;
  std::optional<std::string> log_file;
  ReportFlags reports;
  // 0 is one for each core, or with a backend just one.
  int jobs = 0;
  bool list = false;
  bool fail_fast = false;
  std::optional<Shard> shard;
  std::optional<int> slurm_tasks;
  std::optional<std::string> slurm_folder;
  std::vector<std::string> sbatch_arguments;
};

struct FuzzFlags {
  FuzzOptions options{.max_failures = 10};  // A test stops at its first, and a campaign goes on.
  BackendFlags backend;
  ReportFlags reports;
  int jobs = 1;
  std::string out_folder = "podsim-fuzz";
  bool print = false;
};

struct ShrinkFlags {
  Selection selection;
  ScenarioOptions options;
  std::optional<std::string> out_file;
};

// The reports and the baseline.
CommandFiles FilesOf(const ReportFlags& flags);

// Each returns its exit status, or throws BadInput.
int RunCommand(RunFlags flags, const Console& console);
int FuzzCommand(FuzzFlags flags, const Console& console);
int ShrinkCommand(ShrinkFlags flags, const Console& console);
int MergeCommand(const std::vector<std::string>& paths, const ReportFlags& flags,
                 const Console& console);

}  // namespace podsim
