#include "podsim/sim/base/internal/files.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/internal/text.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/quantity.h"

namespace podsim {
namespace {

namespace fs = std::filesystem;

struct CloseFile {
  void operator()(std::FILE* file) const { (void)std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

[[noreturn]] void Fail(const fs::path& path, std::string_view action, int error) {
  throw BadInput({.file = path.string()},
                 Cat("cannot ", action, " this file: ", std::generic_category().message(error)));
}

void CheckSize(const fs::path& path, uintmax_t bytes) {
  if (bytes <= static_cast<uintmax_t>(limits::kFileBytes)) return;
  throw BadInput({.file = path.string()},
                 Cat("the file is larger than the limit of ", FormatBytes(limits::kFileBytes)));
}

}  // namespace

std::string ReadFile(const fs::path& path) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) Fail(path, "read", errno);
  std::error_code unknown_size;
  const uintmax_t size = fs::file_size(path, unknown_size);
  if (!unknown_size) CheckSize(path, size);
  // A pipe has no size, so read until a chunk comes back short.
  size_t chunk = unknown_size ? size_t{1} << 20 : size + 1;
  std::string contents;
  for (bool more = true; more; chunk = size_t{1} << 20) {
    const size_t held = contents.size();
    contents.resize(held + chunk);
    const size_t got = std::fread(contents.data() + held, 1, chunk, file.get());
    if (std::ferror(file.get()) != 0) Fail(path, "read", errno);
    contents.resize(held + got);
    CheckSize(path, contents.size());
    more = got == chunk;
  }
  return contents;
}

void WriteFileAtomically(const fs::path& path, std::string_view contents) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(path, error);
  if (error) Fail(path, "write", error.value());
  const fs::path draft = Cat(target.string(), ".podsim-", getpid());
  const File file(std::fopen(draft.c_str(), "wb"));
  if (!file) Fail(path, "write", errno);
  if (const fs::file_status old = fs::status(target, error); !error) {
    fs::permissions(draft, old.permissions(), error);
  }
  if (std::fwrite(contents.data(), 1, contents.size(), file.get()) != contents.size() ||
      std::fflush(file.get()) != 0 || fsync(fileno(file.get())) != 0 ||
      std::rename(draft.c_str(), target.c_str()) != 0) {
    const int cause = errno;
    fs::remove(draft, error);
    Fail(path, "write", cause);
  }
}

std::string ExtensionOf(const fs::path& path) { return Lower(path.extension().string()); }

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool IsFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

}  // namespace podsim
