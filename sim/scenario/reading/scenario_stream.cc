#include "podsim/sim/scenario/reading/scenario_stream.h"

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
    where_.offset = std::exchange(next_offset_, next_offset_ + line.size() + 1);
    if (IsBlankJson(line)) continue;
    Begin(JsonDocument::Parse(std::move(line), {path_, line_}));
    return true;
  }
  if (const auto ended = std::move(lines_); ended != nullptr && ended->bad())
    FailOnFile(path_, "read", errno);
  return false;
}

Scenario FileScenarios::Make(Json json, std::string_view label,
                             std::unique_ptr<JsonDocument> matrix_case) {
  auto source = std::make_shared<Scenario::Source>(where_);
  source->matrix_case = std::move(matrix_case);
  source->json = json;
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
  const int64_t number = std::exchange(next_case_, matrix_->size());
  auto document = JsonDocument::Derive(matrix_->Case(number), *present_);
  const Json root = document->root();
  Scenario scenario = Make(root, matrix_->Label(number), std::move(document));
  next_case_ = number + 1;
  return scenario;
}

std::optional<Scenario> ScenarioStream::Next() {
  while (true) {
    if (std::optional<Scenario> scenario = file_ ? file_->Next() : std::nullopt) return scenario;
    file_.reset();
    if (const std::optional<std::string> file = walk_ ? walk_->Next() : std::nullopt) {
      std::error_code unknown;
      if (!once_each_ || seen_.insert(fs::weakly_canonical(*file, unknown).string()).second)
        file_.emplace(*file, /*skips_other_kinds=*/*file != paths_[begun_ - 1]);
    } else if (begun_ < paths_.size()) {
      walk_.emplace(paths_[begun_++]);
    } else {
      return std::nullopt;
    }
  }
}

}  // namespace podsim
