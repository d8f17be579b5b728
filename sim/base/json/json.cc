#include "podsim/sim/base/json/json.h"

#include <algorithm>
#include <cmath>

#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {

bool Json::AsBool() const {
  if (!is_bool()) FailExpecting("true or false");
  return document_->entries_[index_].bits != 0;
}

int64_t Json::AsInt() const {
  if (type() == JsonType::kInt) return static_cast<int64_t>(document_->entries_[index_].bits);
  if (!is_number() || AsDouble() != std::trunc(AsDouble())) FailExpecting("a whole number");
  if (std::abs(AsDouble()) >= 0x1p63) FailExpecting("a number that fits in 64 bits");
  return static_cast<int64_t>(AsDouble());
}

uint64_t Json::AsUnsigned() const {
  if (type() == JsonType::kBigInt) return document_->entries_[index_].bits;
  if (AsInt() < 0) FailExpecting("a number that is not negative");
  return static_cast<uint64_t>(AsInt());
}

double Json::AsDouble() const {
  const auto& entry = document_->entries_[index_];
  if (type() == JsonType::kInt) return static_cast<double>(static_cast<int64_t>(entry.bits));
  if (type() == JsonType::kBigInt) return static_cast<double>(entry.bits);
  if (type() != JsonType::kReal) FailExpecting("a number");
  return entry.real;
}

std::string_view Json::AsString() const {
  if (!is_string()) FailExpecting("a string");
  const auto& extent = document_->entries_[index_].extent;
  return {document_->strings_.data() + extent.first, extent.size};
}

Json Json::Elements() const {
  if (!is_array()) FailExpecting("a list");
  return *this;
}

Json Json::Members() const {
  if (!is_object()) FailExpecting("an object");
  return *this;
}

std::optional<Json> Json::Find(std::string_view key) const {
  if (!is_object()) return std::nullopt;
  for (const Json member : *this) {
    if (member.key() == key) return member;
  }
  return std::nullopt;
}

std::optional<Json> Json::At(size_t position) const {
  if (!is_array()) return std::nullopt;
  for (const Json element : *this) {
    if (position == 0) return element;
    --position;
  }
  return std::nullopt;
}

std::optional<Json> Json::Given(std::string_view key) const {
  const std::optional<Json> member = Find(key);
  return member && !member->is_null() ? member : std::nullopt;
}

Json Json::operator[](std::string_view key) const {
  const std::optional<Json> member = Members().Find(key);
  if (!member) Fail(Cat("the key ", Quoted(key), " is missing"));
  return *member;
}

std::vector<std::pair<Json, size_t>> Json::Lineage() const {
  std::vector<std::pair<Json, size_t>> lineage;
  Json parent = document_->root();
  while (parent.index_ != index_) {
    // The child that holds this value is the first to end after it.
    Iterator child = parent.begin();
    size_t position = 0;
    while ((*child).After() <= index_) {
      ++child;
      ++position;
    }
    lineage.emplace_back(*child, position);
    parent = *child;
  }
  return lineage;
}

Json Json::Original() const {
  if (!document_->origin_) return *this;
  Json original = *document_->origin_;
  for (const auto& [value, position] : Lineage()) {
    const auto child = original.is_object() ? original.Find(value.key()) : original.At(position);
    if (!child) break;
    original = *child;
  }
  return original.Original();
}

std::string Json::Path() const {
  std::string path = document_->origin_ ? document_->origin_->Path() : "";
  Json parent = document_->root();
  for (const auto& [value, position] : Lineage()) {
    if (parent.is_array()) {
      Append(path, "[", position, "]");
    } else {
      AppendKeyToPath(path, value.key());
    }
    parent = value;
  }
  return path;
}

const JsonSpan& Json::Span() const {
  std::call_once(document_->scanned_,
                 [this] { document_->spans_ = ScanJsonSpans(document_->text_); });
  return document_->spans_[index_];
}

FilePosition Json::Locate() const {
  const Json original = Original();
  const JsonDocument& document = *original.document_;
  const JsonSpan& span = original.Span();
  const size_t line_start = document.text_.rfind('\n', span.key_begin) + 1;
  return {document.start_.file, std::max(document.start_.line, 1) + static_cast<int>(span.line),
          static_cast<int>(span.key_begin - line_start) + 1};
}

void Json::Fail(std::string_view problem) const {
  const std::string path = Path();
  throw BadInput(Locate(), path.empty() ? std::string(problem) : Cat(path, ": ", problem));
}

void Json::FailExpecting(std::string_view what) const {
  Fail(Cat("expected ", what, ", but found ", Preview(*this)));
}

}  // namespace podsim
