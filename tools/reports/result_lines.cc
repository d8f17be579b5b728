#include "podsim/tools/reports/result_lines.h"

#include <cerrno>

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/tools/reports/result_json.h"

namespace podsim {

ResultLines::ResultLines(std::string path)
    : path_(std::move(path)), file_(path_, std::ios::binary) {
  if (!file_) FailOnFile(path_, "read", errno);
  std::error_code unknown;
  if (const uintmax_t size = std::filesystem::file_size(path_, unknown); !unknown)
    CheckFileSize(path_, size);
}

std::optional<CaseReport> ResultLines::Next() {
  for (std::string line; std::getline(file_, line);) {
    position_ = {next_offset_, position_.line + 1};
    next_offset_ += std::ssize(line) + 1;
    if (IsBlankJson(line)) continue;
    try {
      return ReadCaseReport(JsonDocument::Parse(std::move(line), {path_, position_.line})->root());
    } catch (const BadInput& error) {
      throw BadInput(error.place(), Cat(error.problem(),
                                        "\n  This must be the whole output of a run with --json."));
    }
  }
  if (file_.bad()) FailOnFile(path_, "read", errno);
  return std::nullopt;
}

CaseReport ResultLines::At(const Position& position) {
  file_.clear();
  file_.seekg(position.offset);
  next_offset_ = position.offset;
  position_.line = position.line - 1;
  std::optional<CaseReport> report = Next();
  if (!report)
    throw BadInput({path_, position.line},
                   "this line cannot be read again. Give a file, and no pipe.");
  return *std::move(report);
}

}  // namespace podsim
