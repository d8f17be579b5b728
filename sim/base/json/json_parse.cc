// The only user of nlohmann's parser, whose header is slow to compile.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {

// Appends an entry for each value that the parser reports, so a container is followed by all that
// it holds. When a container closes, its entry learns the index after those.
// NOLINTBEGIN(readability-identifier-naming): nlohmann's SAX interface fixes the names.
class JsonDocument::Builder {
 public:
  explicit Builder(JsonDocument& document) : document_(document) {}

  bool null() { return Add(JsonType::kNull, 0); }
  bool boolean(bool value) { return Add(JsonType::kBool, value ? 1 : 0); }
  bool number_integer(int64_t value) { return Add(JsonType::kInt, static_cast<uint64_t>(value)); }
  bool number_unsigned(uint64_t value) {
    return Add(value > INT64_MAX ? JsonType::kBigInt : JsonType::kInt, value);
  }
  bool number_float(double value, const std::string& /*text*/) {
    Add(JsonType::kReal, 0);
    document_.entries_.back().real = value;
    return true;
  }
  bool string(const std::string& value) {
    Add(JsonType::kString, 0);
    document_.entries_.back().extent = Store(value);
    return true;
  }
  static bool binary(const nlohmann::json::binary_t& /*value*/) { return false; }
  bool key(const std::string& name) {
    if (name.size() > kLongestKey) throw BadInput(document_.start_, "a key is over 16 MiB");
    key_ = Store(name);
    return true;
  }
  bool start_object(size_t /*size*/) { return Open(JsonType::kObject); }
  bool start_array(size_t /*size*/) { return Open(JsonType::kArray); }
  bool end_object() { return Close(); }
  bool end_array() { return Close(); }

  bool parse_error(size_t offset, const std::string& /*token*/, const std::exception& error) {
    const std::string_view text = document_.text_;
    offset = std::min(offset == 0 ? 0 : offset - 1, text.size());
    throw BadInput(document_.PlaceOfOffset(offset),
                   Cat("not valid JSON: ", Explain(text, offset, error.what())));
  }

 private:
  // What the 24 bits of Entry::key_size can count.
  static constexpr uint32_t kLongestKey = (1 << 24) - 1;

  // The run of characters around `offset` that has no blank and no punctuation of JSON's.
  static std::string_view WordAround(std::string_view text, size_t offset) {
    const size_t before = offset == 0 ? 0 : offset - 1;
    const std::string_view rest = text.substr(text.find_last_of(" \t\r\n[{,:", before) + 1);
    return rest.substr(0, rest.find_first_of(" \t\r\n,]}"));
  }

  static std::string Explain(std::string_view text, size_t offset, std::string_view message) {
    if (IsBlankJson(text)) return "there is nothing in it";
    if (offset == text.size()) return "the text ends too early, as if it were cut off";
    const bool is_at_closing_bracket = text[offset] == ']' || text[offset] == '}';
    if (is_at_closing_bracket && Trim(text.substr(0, offset)).ends_with(',')) {
      return "no comma may stand before a closing bracket";
    }
    // The library's text starts with its own error number and place.
    const size_t dash = message.find(" - ");
    message.remove_prefix(dash == std::string_view::npos ? message.find(' ') + 1 : dash + 3);
    const size_t quote = message.find("; last read");
    if (quote == std::string_view::npos) return Shortened(message, 200);
    return Cat(message.substr(0, quote), " at ", JsonQuote(Shortened(WordAround(text, offset), 40)),
               " (podsim reads UTF-8, with strings in \"plain\" quotes)");
  }

  Extent Store(const std::string& text) {
    const Extent extent{static_cast<uint32_t>(document_.strings_.size()),
                        static_cast<uint32_t>(text.size())};
    document_.strings_ += text;
    return extent;
  }

  bool Add(JsonType type, uint64_t bits) {
    if (!open_.empty()) ++document_.entries_[open_.back()].extent.size;
    document_.entries_.push_back({type, key_.size & kLongestKey, key_.first, {bits}});
    key_ = {};
    return true;
  }

  bool Open(JsonType type) {
    if (open_.size() == limits::kNesting) FailTooDeep();
    Add(type, 0);
    document_.entries_.back().extent = {};
    open_.push_back(static_cast<uint32_t>(document_.entries_.size() - 1));
    return true;
  }

  bool Close() {
    document_.entries_[open_.back()].extent.first =
        static_cast<uint32_t>(document_.entries_.size());
    open_.pop_back();
    return true;
  }

  [[noreturn]] void FailTooDeep() const {
    const size_t index = document_.entries_.size();
    const size_t offset = ScanJsonSpans(document_.text_, index + 1)[index].begin;
    throw BadInput(document_.PlaceOfOffset(offset),
                   Cat("brackets nest deeper than the limit of ", limits::kNesting));
  }

  JsonDocument& document_;
  std::vector<uint32_t> open_;
  Extent key_{};
};
// NOLINTEND(readability-identifier-naming)

std::unique_ptr<JsonDocument> JsonDocument::Parse(std::string text, FilePosition start) {
  std::unique_ptr<JsonDocument> document(new JsonDocument);
  document->text_ = std::move(text);
  document->start_ = std::move(start);
  const std::string& source = document->text_;
  // The parser takes a NUL byte for the end, and would drop what follows in silence.
  if (const size_t nul = source.find('\0'); nul != std::string::npos) {
    throw BadInput(document->PlaceOfOffset(nul),
                   "not valid JSON: it has a NUL byte (podsim reads UTF-8 text, not UTF-16)");
  }
  constexpr size_t kUsualBytesOfValue = 8;
  constexpr size_t kLeastEntries = 8;
  document->entries_.reserve((source.size() / kUsualBytesOfValue) + kLeastEntries);
  document->strings_.reserve(source.size());
  Builder builder(*document);
  nlohmann::json::sax_parse(source.data(), source.data() + source.size(), &builder,
                            nlohmann::json::input_format_t::json, /*strict=*/true,
                            /*ignore_comments=*/true);
  return document;
}

std::unique_ptr<JsonDocument> JsonDocument::Load(const std::filesystem::path& path) {
  return Parse(ReadFile(path), {.file = path.string()});
}

std::unique_ptr<JsonDocument> JsonDocument::Derive(std::string text, Json origin) {
  std::unique_ptr<JsonDocument> document =
      Parse(std::move(text), {.file = origin.document().file()});
  document->origin_ = origin;
  return document;
}

FilePosition JsonDocument::PlaceOfOffset(size_t offset) const {
  const std::string_view before = std::string_view(text_).substr(0, offset);
  const auto newlines = static_cast<int>(std::count(before.begin(), before.end(), '\n'));
  return {start_.file, std::max(start_.line, 1) + newlines,
          static_cast<int>(offset - (before.rfind('\n') + 1)) + 1};
}

std::string JsonQuote(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace podsim
