// Users' text, made safe to stand in other languages.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace podsim {

// For an element or an attribute. What XML cannot hold becomes U+FFFD or a space.
std::string EscapeXml(std::string_view text);

// For a line of the console, where a line end would let a name pass for another line.
std::string OnOneLine(std::string_view text);

// For a POSIX shell, with quotes only where a word needs them. It is safe to print.
std::string ShellWords(const std::vector<std::string>& words);

}  // namespace podsim
