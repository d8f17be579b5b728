#include "podsim/sim/scenario/reading/scenario_stream.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <sstream>

#include "podsim/sim/base/io/files.h"

namespace podsim {
namespace {

namespace fs = std::filesystem;

bool HoldsSteps(Json list) {
  if (!list.is_array()) return false;
  for (const Json element : list) {
    if (element.Find("do") || element.Find("expect")) return true;
  }
  return false;
}

// Anything with a part of a scenario is taken for one, so that a misspelt key is reported.
bool HasPartOfScenario(Json json) {
  if (json.Find("steps") || json.Find("topology") || json.Find("graph")) return true;
  if (json.Find("do") || json.Find("expect") || HoldsSteps(json)) return true;
  for (const Json child : json) {
    if (HoldsSteps(child) || child.Find("do")) return true;
  }
  return false;
}

// A topology, a graph, a schema, a list of known differences or a trace.
bool IsOtherKindOfFile(Json json) {
  if (HasPartOfScenario(json)) return false;
  if (json.is_array()) return json.size() > 0 && json.At(0)->Find("op");
  constexpr std::array kKeysOfOthers = {
      "devices",           "hosts",      "preset", "file", "cluster", "definitions",
      "known_differences", "traceEvents"};
  return std::ranges::any_of(kKeysOfOthers,
                             [&](const char* key) { return json.Find(key).has_value(); });
}

}  // namespace

FileScenarios::FileScenarios(std::string path, bool skips_other_kinds) : path_(std::move(path)) {
  where_.folder = fs::path(path_).parent_path();
  if (ExtensionOf(path_) == ".jsonl" && IsGzipName(path_)) {
    lines_ = std::make_unique<std::istringstream>(ReadFile(path_));
    where_.is_one_line = true;
  } else if (ExtensionOf(path_) == ".jsonl") {
    lines_ = std::make_unique<std::ifstream>(path_, std::ios::binary);
    if (!*lines_) FailOnFile(path_, "read", errno);
    std::error_code unknown;
    if (const uintmax_t size = fs::file_size(path_, unknown); !unknown) CheckFileSize(path_, size);
    where_.is_one_line = true;
  } else if (auto document = JsonDocument::Load(path_); !IsOtherKindOfFile(document->root())) {
    Begin(std::move(document));
  } else if (!skips_other_kinds) {
    throw BadInput({.file = path_},
                   "this is no scenario: it has no \"steps\". A scenario names such a file as its "
                   "\"topology\" or \"graph\".");
  }
}

FileScenarios::FileScenarios(std::unique_ptr<JsonDocument> document) : path_(document->file()) {
  where_.folder = fs::path(path_).parent_path();
  Begin(std::move(document));
}

void FileScenarios::Begin(std::unique_ptr<JsonDocument> document) {
  where_.document = std::move(document);
  const Json root = where_.document->root();
  element_ = root.is_array() ? root.begin() : Json::Iterator(root);
}

bool FileScenarios::ReadLine() {
  for (std::string line; lines_ != nullptr && std::getline(*lines_, line);) {
    ++line_;
    where_.offset = next_offset_;
    next_offset_ += line.size() + 1;
    if (IsBlankJson(line)) continue;
    Begin(JsonDocument::Parse(std::move(line), {path_, line_}));
    return true;
  }
  const bool has_failed = lines_ != nullptr && lines_->bad();
  const int error = errno;
  lines_.reset();
  if (has_failed) FailOnFile(path_, "read", error);
  return false;
}

Scenario FileScenarios::Make(Json json, std::string_view label,
                             std::unique_ptr<JsonDocument> matrix_case) {
  auto source = std::make_shared<Scenario::Source>(where_);
  source->matrix_case = std::move(matrix_case);
  source->json = json;
  if (matrix_) source->matrix = present_;
  source->label = label;
  source->input = ReadScenarioInput(json);
  std::string& name = source->input.name;
  if (!json.Given("name")) {
    name = fs::path(path_).stem().string();
    if (where_.document->root().is_array() || where_.is_one_line) Append(name, " ", number_);
  }
  if (!label.empty()) Append(name, " ", label);
  return Scenario(std::move(source));
}

std::optional<Scenario> FileScenarios::Next() {
  while (!matrix_ || next_case_ == matrix_->size()) {
    matrix_.reset();
    while (!element_ || *element_ == where_.document->root().end()) {
      element_.reset();
      if (!ReadLine()) return std::nullopt;
    }
    present_ = **element_;
    ++*element_;
    ++number_;
    if (!present_->Given("matrix")) return Make(*present_, "", nullptr);
    matrix_.emplace(*present_);
    next_case_ = 0;
  }
  // One mistake would be every case's, so a bad case ends its matrix.
  const int64_t number = next_case_;
  next_case_ = matrix_->size();
  auto document = JsonDocument::Derive(matrix_->Case(number), *present_);
  const Json root = document->root();
  Scenario scenario = Make(root, matrix_->Label(number), std::move(document));
  next_case_ = number + 1;
  return scenario;
}

bool ScenarioStream::IsNewFile(const std::string& file) {
  struct stat status = {};
  if (stat(file.c_str(), &status) != 0) return true;  // Reading it will say what is wrong.
  return seen_.emplace(status.st_dev, status.st_ino).second;
}

std::optional<Scenario> ScenarioStream::NextOfPresentPath() {
  while (true) {
    if (file_) {
      if (std::optional<Scenario> scenario = file_->Next()) return scenario;
      file_.reset();
    }
    const std::optional<std::string> file = walk_->Next();
    if (!file) return std::nullopt;
    if (once_each_ && !IsNewFile(*file)) {
      has_given_ = true;
      continue;
    }
    const bool is_named = *file == paths_[begun_ - 1];
    file_.emplace(*file, /*skips_other_kinds=*/!is_named);
  }
}

std::optional<Scenario> ScenarioStream::Next() {
  while (walk_ || begun_ < paths_.size()) {
    if (!walk_) {
      walk_.emplace(paths_[begun_]);
      ++begun_;
      has_given_ = false;
    }
    try {
      if (std::optional<Scenario> scenario = NextOfPresentPath()) {
        has_given_ = true;
        return scenario;
      }
    } catch (const BadInput&) {
      has_given_ = true;
      throw;
    }
    walk_.reset();
    if (!has_given_) throw BadInput({.file = paths_[begun_ - 1]}, "found no scenario here");
  }
  return std::nullopt;
}

}  // namespace podsim
