#include "podsim/sim/scenario/reading/folder_walk.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

namespace fs = std::filesystem;

bool MayHoldScenarios(const fs::directory_entry& entry) {
  // Editors and archivers leave hidden files and folders behind.
  if (entry.path().filename().string().starts_with('.')) return false;
  if (IsFolder(entry.path())) return true;
  const std::string extension = ExtensionOf(entry.path());
  // A broken link may have led to a folder, so it is kept and reported.
  if (extension.empty()) return entry.is_symlink() && !Exists(entry.path());
  return extension == ".json" || extension == ".jsonc" || extension == ".jsonl";
}

}  // namespace

FolderWalk::FolderWalk(const fs::path& path) : root_(path.string()), pending_{root_} {}

void FolderWalk::Enter(const std::string& folder) {
  std::vector<std::string> entries;
  try {
    const bool is_new = entered_.insert(fs::canonical(folder)).second;
    if (!is_new) return;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      if (MayHoldScenarios(entry)) entries.push_back(entry.path().string());
    }
  } catch (const fs::filesystem_error& error) {
    throw BadInput({.file = folder}, Cat("cannot list this folder: ", error.code().message()));
  }
  std::ranges::sort(entries);
  pending_.insert(pending_.end(), entries.rbegin(), entries.rend());
}

std::optional<std::string> FolderWalk::Next() {
  while (!pending_.empty()) {
    std::string path = std::move(pending_.back());
    pending_.pop_back();
    if (IsFolder(path)) {
      Enter(path);
      continue;
    }
    // Opening a pipe would wait for a writer. One that the user names is meant to have one.
    std::error_code unknown;
    if (path != root_ && fs::is_other(path, unknown))
      throw BadInput({.file = path}, "this is a pipe, a socket or a device, and not a file");
    return path;
  }
  return std::nullopt;
}

}  // namespace podsim
