#include "podsim/sim/hlo/syntax/syntax.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {

Shape HloArray::MemoryOrder() const {
  Shape order(minor_to_major.rbegin(), minor_to_major.rend());
  for (auto i = std::ssize(order); i < std::ssize(dimensions); ++i) order.push_back(i);
  return order;
}

std::string HloArray::ToString() const { return Cat(element, "[", Join(dimensions, ","), "]"); }

void HloType::AppendLeaves(std::vector<const HloArray*>& leaves) const {
  if (!is_tuple) leaves.push_back(&array);
  for (const HloType& element : elements) element.AppendLeaves(leaves);
}

std::optional<std::string_view> HloInstruction::Find(std::string_view key) const {
  for (const auto& [own_key, value] : attributes) {
    if (own_key == key) return value;
  }
  return std::nullopt;
}

std::string_view HloInstruction::target() const {
  const std::string_view quoted = Find("custom_call_target").value_or("");
  return quoted.size() < 2 ? quoted : quoted.substr(1, quoted.size() - 2);
}

void HloSyntax::Fail(const HloInstruction& op, std::string_view problem) const {
  throw BadInput({file, op.line}, Cat(op.opcode, " ", Quoted(op.name), ": ", problem));
}

// Older modules have the place in the op's metadata. Newer ones have a frame of the stack there,
// which leads through the tables to a location and a file, and to its caller's frame.
std::string HloSyntax::SourceOf(const HloInstruction& op) const {
  const std::string_view metadata = op.Find("metadata").value_or("");
  if (const auto name = TextAfter(metadata, "source_file"))
    return Cat(Unquoted(*name), ":", NumberAfter(metadata, "source_line").value_or(0));
  const auto row = [&](std::string_view table, std::optional<int64_t> number) {
    const auto found = rows.find({table, number.value_or(0)});
    return found == rows.end() ? std::string_view() : found->second;
  };
  std::string innermost;
  int64_t number = NumberAfter(metadata, "stack_frame_id").value_or(0);
  for (int depth = 0; depth < limits::kNesting; ++depth) {
    const std::string_view frame = row("StackFrames", number);
    if (frame.empty()) break;
    const std::string_view location = row("FileLocations", NumberAfter(frame, "file_location_id"));
    std::string place = Cat(Unquoted(row("FileNames", NumberAfter(location, "file_name_id"))), ":",
                            NumberAfter(location, "line").value_or(0));
    const bool is_in_package = place.find("-packages") != std::string::npos;
    if (!is_in_package) return place;
    if (innermost.empty()) innermost = place;
    // XLA prints a parent's number one too high, so that 1 is none.
    number = NumberAfter(frame, "parent_frame_id").value_or(0) - 1;
  }
  return innermost;
}

std::optional<std::string_view> TextAfter(std::string_view block, std::string_view key) {
  for (size_t at = block.find(key); at != std::string_view::npos; at = block.find(key, at + 1)) {
    const bool ends_longer_key =
        at > 0 && (absl::ascii_isalnum(block[at - 1]) || block[at - 1] == '_');
    if (ends_longer_key) continue;
    const size_t sign = block.find_first_not_of("\\\" ", at + key.size());
    if (sign != std::string_view::npos && (block[sign] == '=' || block[sign] == ':'))
      return Trim(block.substr(sign + 1));
  }
  return std::nullopt;
}

std::optional<int64_t> NumberAfter(std::string_view block, std::string_view key) {
  std::string_view text = TextAfter(block, key).value_or("");
  text.remove_prefix(std::min(text.size(), text.find_first_not_of("\\\"")));
  return ConsumeDigits(text);
}

std::string Unquoted(std::string_view text) {
  if (!Consume(text, "\"")) return std::string(text);
  size_t end = 0;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  const std::string_view escaped = text.substr(0, end);
  std::string plain;
  const bool is_well_formed = absl::CUnescape(ToAbsl(escaped), &plain);
  return is_well_formed ? plain : std::string(escaped);
}

}  // namespace podsim
