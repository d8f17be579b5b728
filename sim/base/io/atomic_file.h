// Whole-file output. Failures are BadInput, with the file's name.
#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string_view>

namespace podsim {

// Writes a draft beside the file, and renames it, so that readers never see a part. Permissions,
// the owner and links survive. Where a rename would lose the owner or a hard link, the finished
// draft is copied into the file.
class AtomicFile {
 public:
  // Refuses a read-only file.
  explicit AtomicFile(std::filesystem::path path);
  // Without a Commit, the old contents stay.
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  // A failure is kept for Commit.
  void Write(std::string_view text);
  // Replaces bytes that were written before.
  void Overwrite(int64_t offset, std::string_view text);
  void Commit();

 private:
  struct CloseFile {
    void operator()(std::FILE* file) const { (void)std::fclose(file); }
  };

  void Check(bool succeeded);
  void CopyDraftIntoTarget();

  std::filesystem::path path_;
  std::filesystem::path target_;
  // Empty for a device or a pipe, which is written in place.
  std::filesystem::path draft_;
  std::unique_ptr<std::FILE, CloseFile> file_;
  bool can_rename_ = true;
  int error_ = 0;
};

void WriteFileAtomically(const std::filesystem::path& path, std::string_view contents);

// The file that writing to `path` would reach, through any links. It need not exist yet.
std::filesystem::path FileWrittenThrough(const std::filesystem::path& path);

// Whether the file exists and may not be written. One with no write permission is read-only for
// root too, since that is what its owner asked for.
bool IsReadOnly(const std::filesystem::path& path);

}  // namespace podsim
