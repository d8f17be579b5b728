#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace podsim {

// A file stands for itself. A folder gives its .json, .jsonc and .jsonl files at any depth, sorted.
// Links are followed, and each folder is read once.
class FolderWalk {
 public:
  explicit FolderWalk(const std::filesystem::path& path);
  // Gives nothing at the end. After it has thrown BadInput, it goes on with the next entry.
  std::optional<std::string> Next();

 private:
  void Enter(const std::string& folder);

  std::string root_;
  // The next is last.
  std::vector<std::string> pending_;
  std::set<std::filesystem::path> entered_;
};

}  // namespace podsim
