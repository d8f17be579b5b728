// A checkpoint's index, which is a table in LevelDB's format.

#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace podsim {

// Every key and its value. Throws BadInput.
std::map<std::string, std::string> ReadCheckpointIndex(const std::filesystem::path& path);

// CRC-32C, masked as LevelDB stores it.
uint32_t MaskedChecksum(std::string_view bytes);

}  // namespace podsim
