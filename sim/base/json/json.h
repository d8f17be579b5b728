// Parsed JSON that remembers where it came from.
//
//   auto document = JsonDocument::Load("a.json");
//   for (Json step : document->root()["steps"].Elements()) step["do"].AsString();
//
// A value of the wrong type throws BadInput with the file, line and path. Values lie in one flat
// array, 16 bytes each; places and paths are worked out only when a message needs them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "podsim/sim/base/bad_input.h"

namespace podsim {

class JsonDocument;

enum class JsonType : uint8_t { kNull, kBool, kInt, kBigInt, kReal, kString, kArray, kObject };

// Offsets into a document's text.
struct JsonSpan {
  // Where the member's key starts; `begin` for a value without one.
  uint32_t key_begin = 0;
  uint32_t begin = 0;
  uint32_t end = 0;
  // The comma after the value, or 0.
  uint32_t comma = 0;
  uint32_t line = 0;
};

// A view of one value. It is valid while its document lives.
class Json {
 public:
  class Iterator;

  Json(const JsonDocument* document, uint32_t index) : document_(document), index_(index) {}

  JsonType type() const;
  bool is_null() const { return type() == JsonType::kNull; }
  bool is_bool() const { return type() == JsonType::kBool; }
  // Written without a fraction or an exponent. kBigInt is above int64's range.
  bool is_integer() const { return type() == JsonType::kInt || type() == JsonType::kBigInt; }
  bool is_number() const { return is_integer() || type() == JsonType::kReal; }
  bool is_string() const { return type() == JsonType::kString; }
  bool is_array() const { return type() == JsonType::kArray; }
  bool is_object() const { return type() == JsonType::kObject; }
  bool is_container() const { return is_array() || is_object(); }

  bool AsBool() const;
  // Takes 8.0 for 8.
  int64_t AsInt() const;
  uint64_t AsUnsigned() const;
  double AsDouble() const;
  std::string_view AsString() const;
  // This value, checked to be an array or an object, to loop over.
  Json Elements() const;
  Json Members() const;

  // Of an object's member; empty otherwise.
  std::string_view key() const;
  // How many elements or members; 0 for other values.
  size_t size() const;
  Iterator begin() const;
  Iterator end() const;
  // Empty if this is no object, or lacks the key. Takes time linear in size().
  std::optional<Json> Find(std::string_view key) const;
  std::optional<Json> At(size_t position) const;
  Json operator[](std::string_view key) const;
  // As Find, but a null counts as absent.
  std::optional<Json> Given(std::string_view key) const;
  // Whether they are one value of one document.
  bool operator==(const Json&) const = default;

  // Such as `steps[0].shape`.
  std::string Path() const;
  FilePosition Locate() const;
  const JsonSpan& Span() const;
  const JsonDocument& document() const { return *document_; }

  [[noreturn]] void Fail(std::string_view problem) const;
  // "expected <what>, but found ..."
  [[noreturn]] void FailExpecting(std::string_view what) const;

 private:
  uint32_t After() const;
  // The values from just below the root down to this one, each with its position in its parent.
  std::vector<std::pair<Json, size_t>> Lineage() const;
  // The value that the user wrote, where this one is in a derived document.
  Json Original() const;

  const JsonDocument* document_;
  uint32_t index_;
};

class Json::Iterator {
 public:
  explicit Iterator(Json value) : value_(value) {}
  Json operator*() const { return value_; }
  Iterator& operator++() {
    value_.index_ = value_.After();
    return *this;
  }
  bool operator==(const Iterator& other) const { return value_.index_ == other.value_.index_; }

 private:
  Json value_;
};

class JsonDocument {
 public:
  // Comments and a byte order mark are allowed. `start` is where the text stands in its file.
  static std::unique_ptr<JsonDocument> Parse(std::string text, FilePosition start = {});
  static std::unique_ptr<JsonDocument> Load(const std::filesystem::path& path);
  // A rewritten copy of `origin`, whose messages point into the original.
  static std::unique_ptr<JsonDocument> Derive(std::string text, Json origin);

  Json root() const { return {this, 0}; }
  const std::string& text() const { return text_; }
  const std::string& file() const { return start_.file; }

 private:
  friend class Json;
  class Builder;

  struct Extent {
    uint32_t first;
    uint32_t size;
  };
  struct Entry {
    JsonType type : 8;
    uint32_t key_size : 24;
    uint32_t key_offset;
    union {
      uint64_t bits;
      double real;
      // A string's bytes in `strings_`, or the index after a container and its size.
      Extent extent;
    };
  };

  JsonDocument() = default;
  FilePosition PlaceOfOffset(size_t offset) const;

  std::string text_;
  FilePosition start_;
  std::optional<Json> origin_;
  std::vector<Entry> entries_;
  std::string strings_;
  mutable std::once_flag scanned_;
  mutable std::vector<JsonSpan> spans_;
};

// The spans of the first `most` values in valid JSON text, in order of appearance.
std::vector<JsonSpan> ScanJsonSpans(std::string_view text, size_t most = SIZE_MAX);
// Whether the text has only white space and comments.
bool IsBlankJson(std::string_view text);

inline JsonType Json::type() const { return document_->entries_[index_].type; }

inline std::string_view Json::key() const {
  const auto& entry = document_->entries_[index_];
  return {document_->strings_.data() + entry.key_offset, entry.key_size};
}

inline size_t Json::size() const {
  return is_container() ? document_->entries_[index_].extent.size : 0;
}

inline uint32_t Json::After() const {
  return is_container() ? document_->entries_[index_].extent.first : index_ + 1;
}

inline Json::Iterator Json::begin() const { return Iterator({document_, index_ + 1}); }
inline Json::Iterator Json::end() const { return Iterator({document_, After()}); }

}  // namespace podsim
