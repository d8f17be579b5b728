// A scenario as its file has it.
#pragma once

#include <memory>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/engine/json/fault_json.h"
#include "podsim/sim/scenario/reading/chaos.h"
#include "podsim/sim/scenario/scenario.h"
#include "podsim/sim/topology/json/topology_json.h"

namespace podsim {

struct ScenarioInput : Declarations {
  std::string name;
  std::string description;
  std::vector<std::string> tags;
  uint64_t seed = 0;
  int format = 1;
  std::string schema;
  std::string written_by;
  std::optional<Json> topology;
  std::optional<Json> graph;
  std::optional<Json> functions;
  std::vector<Fault> faults;
  std::optional<Keyed<std::vector<Json>>> matrix;
  std::optional<Keyed<std::vector<Json>>> recordings;
  std::optional<std::string> expected_failure;
  std::optional<Chaos> chaos;
  std::optional<int64_t> seeds;
  uint64_t first_seed = 0;
  std::optional<Json> steps;
};

template <>
struct Table<ScenarioInput> {
  static constexpr std::string_view kName = "scenario";
  static Fields<ScenarioInput> Make();
};

ScenarioInput ReadScenarioInput(Json json);
// Whether the value, somewhere in a scenario, stands where a path may.
bool NamesFile(Json value);

struct Scenario::Source {
  // Where its paths start from.
  std::string folder;
  std::shared_ptr<const JsonDocument> document;
  // Where the document starts in its file.
  size_t offset = 0;
  // In a .jsonl file.
  bool is_one_line = false;
  // What `json` lies in, if the scenario is a case of a matrix.
  std::shared_ptr<const JsonDocument> matrix_case;
  // Of such a case: the scenario as its file has it, and the case's label.
  std::optional<Json> matrix;
  std::string label;
  std::optional<Json> json;
  ScenarioInput input;
};

}  // namespace podsim
