#include "podsim/tools/cli/outputs.h"

#include <filesystem>
#include <fstream>
#include <set>
#include <system_error>

#include "absl/strings/str_format.h"

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/io/atomic_file.h"
#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/random.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/scenario/reading/folder_walk.h"
#include "podsim/sim/scenario/reading/scenario_source.h"

namespace podsim {
namespace {

namespace fs = std::filesystem;

std::string_view NameOf(OutputKind kind) {
  switch (kind) {
    case OutputKind::kTrace:
      return "trace";
    case OutputKind::kHtml:
      return "HTML report";
    case OutputKind::kJunit:
      return "JUnit report";
    case OutputKind::kSvg:
      return "drawing";
    case OutputKind::kShrunkScenario:
      return "shrunk scenario";
    case OutputKind::kFittedTopology:
      return "fitted topology";
    case OutputKind::kScriptReport:
      return "report of a script";
    case OutputKind::kSavedScenario:
      return "saved scenario";
  }
  return "";
}

std::string StampOf(std::string_view members, OutputKind kind) {
  return absl::StrFormat("{\n  \"written_by\": \"podsim: %s %016x\",", ToAbsl(NameOf(kind)),
                         Mix(0, members));
}

std::string HeadOf(const fs::path& path) {
  constexpr size_t kHeadBytes = 1024;
  std::string head(kHeadBytes, '\0');
  std::ifstream file(path, std::ios::binary);
  file.read(head.data(), std::ssize(head));
  head.resize(file.gcount());
  return head;
}

// Other programs write traces, pages and drawings too, so each test goes past the bare format.
bool IsEarlierOutput(const fs::path& path, OutputKind kind) {
  const std::string head = HeadOf(path);
  const auto has = [&](const char* text) { return head.find(text) != std::string::npos; };
  switch (kind) {
    case OutputKind::kTrace:
      return head == "{\"traceEvents\":[]}\n" ||
             head.starts_with(R"({"traceEvents":[{"pid":1,"ph":"M","name":"process_name",)");
    case OutputKind::kHtml:
      return head.starts_with("<!doctype html>") && has("<title>podsim report</title>");
    case OutputKind::kJunit:
      return head.starts_with("<?xml") && has("\n<testsuites name=\"podsim\" tests=");
    case OutputKind::kSvg:
      return head.starts_with("<svg ") && has("font-family=\"sans-serif\">\n<rect width=\"100%\" "
                                              "height=\"100%\" fill=\"white\"/>\n");
    case OutputKind::kScriptReport:
      return head.starts_with(R"({"written_by":"podsim",)");
    case OutputKind::kShrunkScenario:
    case OutputKind::kFittedTopology:
    case OutputKind::kSavedScenario:
      break;
  }
  const size_t stamp_size = StampOf("", kind).size();
  if (head.size() < stamp_size || !has("\"written_by\"")) return false;
  return head.starts_with(StampOf(ReadFile(path).substr(stamp_size), kind));
}

// By any link or spelling. They need not exist.
bool AreOneFile(const fs::path& first, const fs::path& second) {
  std::error_code error;
  if (Exists(first) || Exists(second)) return fs::equivalent(first, second, error);
  try {
    return FileWrittenThrough(first) == FileWrittenThrough(second);
  } catch (const BadInput&) {
    return false;  // A topology's JSON, for one, is no name of a file.
  }
}

// Searches a command's inputs for one file.
class InputSearch {
 public:
  // Only a topology can be both an output and a file that an input names.
  InputSearch(fs::path wanted, OutputKind kind) : wanted_(std::move(wanted)), kind_(kind) {}

  bool FindsIn(const std::string& input) {
    if (IsFolder(input)) return kind_ != OutputKind::kTrace && FindsInFolder(input);
    if (AreOneFile(input, wanted_)) return true;
    if (kind_ != OutputKind::kFittedTopology) return false;
    if (Trim(input).starts_with('{')) return FindsInJson(input, {});
    std::error_code unknown;
    if (!fs::is_regular_file(input, unknown)) return false;
    const bool is_new = searched_.insert(fs::canonical(input, unknown)).second;
    return is_new && FindsInFile(input);
  }

 private:
  // A run passes over the traces in a folder, and so does not get here for one.
  bool FindsInFolder(const std::string& folder) {
    if (!Exists(wanted_)) return false;
    FolderWalk walk(folder);
    while (true) {
      try {
        const std::optional<std::string> file = walk.Next();
        if (!file) return false;
        if (AreOneFile(*file, wanted_)) return true;
      } catch (const BadInput&) {
        continue;  // The command itself reports it.
      }
    }
  }

  bool FindsInFile(const fs::path& path) {
    const std::string text = ReadFile(path);
    if (FindsInJson(text, path.parent_path())) return true;
    for (const std::string_view line : Split(text, '\n')) {
      if (line.starts_with('{') && FindsInJson(line, path.parent_path())) return true;
    }
    return false;
  }

  bool FindsInJson(std::string_view text, const fs::path& folder) {
    bool is_found = false;
    try {
      VisitJson(JsonDocument::Parse(std::string(text))->root(), [&](Json value) {
        if (!is_found && NamesFile(value)) is_found = FindsIn((folder / value.AsString()).string());
      });
    } catch (const BadInput&) {
      return false;  // A log or a printout names no file.
    }
    return is_found;
  }

  fs::path wanted_;
  OutputKind kind_;
  std::set<fs::path> searched_;
};

}  // namespace

void CommandFiles::AddInput(const std::optional<std::string>& input) {
  if (input) inputs_.push_back(*input);
}

void CommandFiles::AddInputs(const std::vector<std::string>& inputs) {
  inputs_.insert(inputs_.end(), inputs.begin(), inputs.end());
}

void CommandFiles::AddOutput(std::string_view flag, const std::optional<std::string>& path,
                             OutputKind kind) {
  if (path) outputs_.push_back({std::string(flag), *path, kind});
}

std::string CommandFiles::ObjectionTo(const Output& output) const {
  std::error_code unknown;
  // A device or a pipe holds nothing to lose.
  if (fs::is_other(output.path, unknown)) return "";
  if (IsFolder(output.path)) return "it is a folder";
  if (!IsFolder(FileWrittenThrough(output.path).parent_path())) return "its folder does not exist";
  for (const Output& other : outputs_) {
    if (&other != &output && AreOneFile(output.path, other.path))
      return Cat(other.flag, " writes it too");
  }
  for (const char* stream : {"/dev/stdout", "/dev/stderr"}) {
    if (AreOneFile(output.path, stream)) return "the command's own output goes there";
  }
  InputSearch search(output.path, output.kind);
  for (const std::string& input : inputs_) {
    if (search.FindsIn(input)) return "the command reads it";
  }
  if (!Exists(output.path)) return "";
  if (IsReadOnly(output.path)) return "it is read-only";
  if (fs::is_empty(output.path, unknown) || IsEarlierOutput(output.path, output.kind)) return "";
  return Cat("it holds something other than podsim's own ", NameOf(output.kind));
}

void CommandFiles::Check() const {
  for (const Output& output : outputs_) {
    const std::string objection = ObjectionTo(output);
    if (objection.empty()) continue;
    throw BadInput({.file = output.path},
                   Cat(output.flag, " will not write this file: ", objection, "\n  Give ",
                       output.flag, " the name of a new file. Nothing was run or changed."));
  }
}

std::string Stamped(std::string_view object, OutputKind kind) {
  PODSIM_CHECK(object.starts_with('{'));
  const std::string_view members = object.substr(1);
  return Cat(StampOf(members, kind), members);
}

}  // namespace podsim
