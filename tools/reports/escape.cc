#include "podsim/tools/reports/escape.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {

namespace {

std::string ShellQuote(const std::string& word) {
  if (EscapeControls(word) == word)
    return Cat("'", absl::StrReplaceAll(word, {{"'", R"('\'')"}}), "'");
  // printf makes the bytes that cannot be shown.
  std::string format;
  for (const unsigned char byte : word) {
    if (absl::ascii_isalnum(byte) || byte == ' ') {
      format += static_cast<char>(byte);
    } else {
      absl::StrAppendFormat(&format, "\\%03o", byte);
    }
  }
  return Cat("\"$(printf '", format, "')\"");
}

}  // namespace

std::string EscapeXml(std::string_view text) {
  // A trip through JSON replaces bytes that are not UTF-8.
  std::string valid(JsonDocument::Parse(JsonQuote(text))->root().AsString());
  std::ranges::replace_if(valid, [](unsigned char c) { return c < ' ' && c != '\n'; }, ' ');
  return absl::StrReplaceAll(valid, {{"&", "&amp;"},
                                     {"<", "&lt;"},
                                     {">", "&gt;"},
                                     {"\"", "&quot;"},
                                     {"\n", "&#10;"},
                                     {"\uFFFE", "\uFFFD"},
                                     {"\uFFFF", "\uFFFD"}});
}

std::string OnOneLine(std::string_view text) {
  return absl::StrReplaceAll(ToAbsl(text), {{"\n", "\\n"}});
}

std::string ShellWords(const std::vector<std::string>& words) {
  std::vector<std::string> quoted;
  for (const std::string& word : words) {
    const bool is_plain = !word.empty() && std::ranges::all_of(word, [](char c) {
      return absl::ascii_isalnum(c) ||
             std::string_view("_-./:,+@=").find(c) != std::string_view::npos;
    });
    quoted.push_back(is_plain ? word : ShellQuote(word));
  }
  return Join(quoted, " ");
}

}  // namespace podsim
