// Scenario files, read and run:
//
//   for (const Scenario& scenario : Scenario::Load("scenarios/placement/variables.json")) {
//     ScenarioResult result = scenario.Run({.devices = &FakeDevices()});
//     if (!result.passed()) std::cerr << result.Failures();
//   }
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "podsim/sim/base/bad_input.h"

namespace podsim {

class DeviceFactory;

struct ScenarioOptions {
  // For the steps that take virtual time, such as &FakeDevices(). Without it they are refused.
  const DeviceFactory* devices = nullptr;
  // These two replace the scenario's own. A topology is a preset, a path or JSON.
  std::optional<uint64_t> seed;
  std::optional<std::string> topology;
  // Nodes for each `place` and `partition` to explain, where the graph has them.
  std::vector<std::string> explain;
  // Whether to fill in StepResult::display.
  bool display = false;
  // Whether to fill in StepResult::edits.
  bool update = false;
  // Whether to fill in StepResult::trace.
  bool trace = false;
};

// Replaces the bytes from `begin` up to `end` of a scenario's file.
struct TextEdit {
  size_t begin = 0;
  size_t end = 0;
  std::string text;
};

struct StepResult {
  // Such as `steps[0] (place)`.
  std::string label;
  // A JSON object.
  std::string answer;
  // Each gives the file, line, path, and the expected and actual values.
  std::vector<std::string> failures;
  // For people: the answer of a step without `expect`, and any explanations.
  std::string display;
  // What makes `expect` agree with the answer.
  std::vector<TextEdit> edits;
  // A JSON list of Chrome trace events, for a step that takes virtual time.
  std::string trace;
};

struct ScenarioResult {
  std::vector<StepResult> steps;
  // Failures of no one step's expectation: faults that never fired.
  std::vector<std::string> failures;
  // Those of ScenarioOptions::explain that the graph has.
  std::vector<std::string> explained;
  // What the import of its topology had to guess.
  std::vector<std::string> assumptions;

  bool passed() const;
  // Every failure, a line or more each.
  std::string Failures() const;
};

// Immutable, cheap to copy, and safe to run on several threads.
class Scenario {
 public:
  // Each throws BadInput. A .jsonl file has one scenario a line; any other has one, or a list.
  static std::vector<Scenario> Load(const std::filesystem::path& path);
  // Paths in the text start from the folder of `start.file`.
  static std::vector<Scenario> Parse(std::string text, const Place& start = {});

  // Its own, or else one made from its file's.
  const std::string& name() const;
  const std::string& file() const;
  const std::vector<std::string>& tags() const;

  // Throws BadInput for a topology, graph or step that cannot be read.
  ScenarioResult Run(const ScenarioOptions& options = {}) const;

  // Whether `contents`, as its file's, still hold the text that this was read from.
  bool IsIn(std::string_view contents) const;

  struct Source;

 private:
  explicit Scenario(std::shared_ptr<const Source> source) : source_(std::move(source)) {}

  friend class ScenarioReader;

  std::shared_ptr<const Source> source_;
};

// A file stands for itself. A folder gives its .json and .jsonl files at any depth, sorted.
std::vector<std::filesystem::path> FindScenarioFiles(const std::filesystem::path& path);

// As Scenario::Load, but a topology or a graph, which may lie among scenarios, gives none.
std::vector<Scenario> LoadIfScenarios(const std::filesystem::path& path);

// A JSON Schema (draft 7) of scenario files.
std::string ScenarioSchema();

}  // namespace podsim
