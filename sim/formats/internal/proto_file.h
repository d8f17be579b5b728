#pragma once

#include <google/protobuf/message.h>

#include <filesystem>

namespace podsim {

// Throws BadInput, with the line or the byte where the file is damaged.
void ParseProtoFile(const std::filesystem::path& path, bool is_text,
                    google::protobuf::Message& message);

}  // namespace podsim
