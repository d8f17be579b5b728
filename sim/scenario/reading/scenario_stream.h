// Reads scenarios one at a time, so that a suite of any size takes little memory. Each Next gives
// nothing at the end. After it has thrown BadInput, it goes on with what follows the bad part.
#pragma once

#include <istream>
#include <optional>
#include <set>

#include "podsim/sim/scenario/reading/folder_walk.h"
#include "podsim/sim/scenario/reading/matrix.h"
#include "podsim/sim/scenario/reading/scenario_source.h"

namespace podsim {

class FileScenarios {
 public:
  // With `skips_other_kinds`, a topology or a graph, which may lie among scenarios, gives none.
  FileScenarios(std::string path, bool skips_other_kinds);
  explicit FileScenarios(std::unique_ptr<JsonDocument> document);
  std::optional<Scenario> Next();

 private:
  void Begin(std::unique_ptr<JsonDocument> document);
  bool ReadLine();
  Scenario Make(Json json, std::string_view label, std::unique_ptr<JsonDocument> matrix_case);

  std::string path_;
  std::unique_ptr<std::istream> lines_;
  int line_ = 0;
  size_t next_offset_ = 0;
  // What the scenarios of the present document have in common.
  Scenario::Source where_;
  std::optional<Json::Iterator> element_;
  std::optional<Json> present_;
  int number_ = 0;
  std::optional<Matrix> matrix_;
  int64_t next_case_ = 0;
};

class ScenarioStream {
 public:
  // With `once_each`, a file that two paths lead to is read only the first time.
  explicit ScenarioStream(std::vector<std::string> paths, bool once_each = false)
      : paths_(std::move(paths)), once_each_(once_each) {}
  // A path that holds no scenario is bad input.
  std::optional<Scenario> Next();

 private:
  std::optional<Scenario> NextOfPresentPath();
  bool IsNewFile(const std::string& file);

  std::vector<std::string> paths_;
  size_t begun_ = 0;
  bool once_each_;
  // By device and inode, which hard links share.
  std::set<std::pair<uint64_t, uint64_t>> seen_;
  // Whether the present path has given a scenario, a complaint, or a file that was read before.
  bool has_given_ = false;
  std::optional<FolderWalk> walk_;
  std::optional<FileScenarios> file_;
};

}  // namespace podsim
