// Whole-file input and output. Failures are BadInput, with the file's name.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace podsim {

std::string ReadFile(const std::filesystem::path& path);

// Readers see the old contents or the new, never a part. Permissions and symbolic links survive.
void WriteFileAtomically(const std::filesystem::path& path, std::string_view contents);

// In lower case, with its dot.
std::string ExtensionOf(const std::filesystem::path& path);

// False too for a name that the system cannot look up.
bool Exists(const std::filesystem::path& path);
bool IsFolder(const std::filesystem::path& path);

// The text of a file that the build embeds, by its path from the project's root. Empty if none.
std::string_view EmbeddedFile(std::string_view path);

}  // namespace podsim
