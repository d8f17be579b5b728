#pragma once

#include <google/protobuf/message.h>

#include <filesystem>
#include <string>
#include <string_view>

namespace podsim {

// Throws BadInput, with the line or the byte where the file is damaged.
void ParseProtoFile(const std::filesystem::path& path, bool is_text,
                    google::protobuf::Message& message);
// `what` is the message in the user's words, such as "a graph".
void ParseProtoText(std::string_view text, const std::string& file, std::string_view what,
                    google::protobuf::Message& message);

}  // namespace podsim
