// Whole-file input. Failures are BadInput, with the file's name.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace podsim {

// A gzipped file is unpacked.
std::string ReadFile(const std::filesystem::path& path);

// Refuses a file past the limit on size.
void CheckFileSize(const std::filesystem::path& path, uintmax_t bytes);
[[noreturn]] void FailOnFile(const std::filesystem::path& path, std::string_view action, int error);

// In lower case, with its dot. That of "a.pb.gz" is ".pb".
std::string ExtensionOf(const std::filesystem::path& path);

bool IsGzipName(const std::filesystem::path& path);
// False too for a name that the system cannot look up.
bool Exists(const std::filesystem::path& path);
bool IsFolder(const std::filesystem::path& path);

// The text of a file that the build embeds, by its path from the project's root. Empty if none.
std::string_view EmbeddedFile(std::string_view path);

}  // namespace podsim
