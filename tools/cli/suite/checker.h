// Does one thread's pieces of a suite: runs them, and puts them to a backend or a log.
#pragma once

#include "podsim/sim/formats/graphs/placement_log.h"
#include "podsim/tools/cli/suite/backend_process.h"
#include "podsim/tools/cli/suite/plan.h"

namespace podsim {

// What a suite's threads share.
struct CheckSetting {
  // Throws BadInput.
  CheckSetting(const RunFlags& given, const Console& console);

  const RunFlags& flags;
  std::optional<BackendCommand> backend;
  std::optional<PlacementLog> log;
  ValidationRules rules;
};

struct CheckedPiece {
  WorkPiece piece;
  // Of a case's first piece.
  CaseReport report;
  SweepResult sweep;
};

class Checker {
 public:
  explicit Checker(const CheckSetting& setting);

  // Bad input becomes a result.
  CheckedPiece Check(WorkPiece piece);
  absl::Status Finish() { return backend_ ? backend_->Finish() : absl::OkStatus(); }

 private:
  ScenarioResult Judge(const PlainRun& plain);
  SweepResult ValidateSeeds(const Scenario& scenario, const SeedRange& seeds);

  const CheckSetting& setting_;
  TopologyCache topologies_;
  std::optional<BackendProcess> backend_;
};

}  // namespace podsim
