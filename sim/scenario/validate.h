// Compares a backend with the simulation, inside any test framework:
//
//   Findings found = Fuzz(mine, {.count = 500, .scope = {.steps = {"place"}}});
//   EXPECT_EQ(found.Failures(), "");
#pragma once

#include <filesystem>
#include <map>
#include <set>

#include "podsim/sim/scenario/backend.h"
#include "podsim/sim/scenario/scenario.h"

namespace podsim {

// What a backend is asked. Other steps are unsupported, and are not generated. Empty is all.
struct BackendScope {
  std::vector<std::string> steps;
  // Of graphs, of collectives and of programs.
  std::vector<std::string> ops;
  // Of tensors with values.
  std::vector<DType> dtypes;
  // Those with an id.
  std::optional<int> max_devices;
  std::optional<int> max_nodes;
  // Of one tensor.
  std::optional<int64_t> max_elements;
  // Whether its maxima and minima may pass over NaNs, as NCCL's do.
  bool skips_nans = false;
};

struct ValidationOptions {
  // For the steps that take virtual time, such as &FakeDevices().
  const DeviceFactory* devices = nullptr;
  // Replaces each scenario's own: a preset, a path or JSON.
  std::optional<std::string> topology;
  BackendScope scope;
};

struct FuzzOptions {
  // With a scenario's number, it decides that scenario's size, features and every value.
  uint64_t seed = 0;
  int64_t count = 1000;
  // It stops once so many scenarios have differed.
  int max_failures = 1;
  // By default, its steps are those that the backend has a callback for.
  BackendScope scope;
  const DeviceFactory* devices = nullptr;
  std::optional<std::string> topology;
};

// How the steps of many scenarios fared.
class VerdictTally {
 public:
  void Add(const ScenarioResult& result);

  int64_t count(Verdict verdict) const;
  bool compared_nothing() const;
  // A row for each kind of step; then the keys not compared, and why steps were unsupported.
  std::string ToString() const;

 private:
  struct Row {
    std::map<Verdict, int64_t> counts;
    std::set<std::string> not_compared;
    std::map<std::string, int64_t> reasons;
  };

  std::map<std::string, Row> rows_;
};

struct Finding {
  std::string name;
  // The first difference of each step.
  std::string message;
  // From Fuzz: the text of the smallest scenario file that was found to differ so.
  std::string scenario;
};

struct Findings {
  int64_t scenarios = 0;
  VerdictTally tally;
  std::vector<Finding> differences;

  // Empty if something was compared, and nothing differed.
  std::string Failures() const;
};

// On a scenario file, or a folder of them. Both throw BadInput.
Findings Validate(const Backend& backend, const std::filesystem::path& path,
                  const ValidationOptions& options = {});
Findings Fuzz(const Backend& backend, const FuzzOptions& options = {});

}  // namespace podsim
