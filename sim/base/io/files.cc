#include "podsim/sim/base/io/files.h"

#include <zlib.h>

#include <cerrno>
#include <memory>
#include <system_error>

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {

namespace fs = std::filesystem;

void FailOnFile(const fs::path& path, std::string_view action, int error) {
  throw BadInput({.file = path.string()},
                 Cat("cannot ", action, " this file: ", std::generic_category().message(error)));
}

void CheckFileSize(const fs::path& path, uintmax_t bytes) {
  if (bytes <= static_cast<uintmax_t>(limits::kFileBytes)) return;
  throw BadInput({.file = path.string()},
                 Cat("the file is larger than the limit of ", FormatBytes(limits::kFileBytes)));
}

std::string ReadFile(const fs::path& path) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) FailOnFile(path, "read", errno);
  std::error_code unknown_size;
  const uintmax_t size = fs::file_size(path, unknown_size);
  if (!unknown_size) CheckFileSize(path, size);

  // A pipe has no size, and a packed file grows, so read until a chunk comes back short.
  constexpr size_t kChunk = size_t{1} << 20;
  size_t chunk = unknown_size ? kChunk : size + 1;
  std::string contents;
  while (true) {
    const size_t held = contents.size();
    contents.resize(held + chunk);
    const size_t got = gzfread(contents.data() + held, 1, chunk, file.get());
    int error = Z_OK;
    gzerror(file.get(), &error);
    if (error == Z_ERRNO) FailOnFile(path, "read", errno);
    if (error != Z_OK)
      throw BadInput({.file = path.string()}, "this gzip file is cut short or damaged");
    contents.resize(held + got);
    CheckFileSize(path, contents.size());
    if (got < chunk) return contents;
    chunk = kChunk;
  }
}

bool IsGzipName(const fs::path& path) { return Lower(path.extension().string()) == ".gz"; }

std::string ExtensionOf(const fs::path& path) {
  const fs::path name = IsGzipName(path) ? path.stem() : path;
  return Lower(name.extension().string());
}

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool IsFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

}  // namespace podsim
