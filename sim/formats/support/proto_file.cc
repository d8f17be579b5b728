#include "podsim/sim/formats/support/proto_file.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <optional>

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

namespace pb = google::protobuf;

// Unknown fields are warnings. They count as errors, but within the messages that podsim skips.
class FirstProblem : public pb::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int column, absl::string_view text) override {
    Note(line, column, ToStd(text));
  }
  void RecordWarning(int line, int column, absl::string_view text) override {
    Note(line, column, ToStd(text));
  }
#else
  void AddError(int line, int column, const std::string& text) override {
    Note(line, column, text);
  }
  void AddWarning(int line, int column, const std::string& text) override {
    Note(line, column, text);
  }
#endif

  FilePosition place;
  std::optional<std::string> problem;

 private:
  void Note(int line, int column, std::string_view text) {
    if (problem || text.find("podsim.proto.Opaque") != std::string_view::npos) return;
    place = {.line = line + 1, .column = column + 1};
    problem = Shortened(text, 200);
  }
};

// The parser says only yes or no, so try each top-level field alone.
std::string LocateDamage(std::string_view bytes, pb::Message& message) {
  pb::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                  static_cast<int>(bytes.size()));
  for (int count = 1;; ++count) {
    const int start = stream.CurrentPosition();
    const uint32_t tag = stream.ReadTag();
    const std::string place = Cat("record ", count, ", at byte ", start, " of ", bytes.size());
    if (tag == 0 || !pb::internal::WireFormatLite::SkipField(&stream, tag)) {
      return Cat(place, ", is cut off or damaged");
    }
    if (!message.ParseFromArray(bytes.data() + start, stream.CurrentPosition() - start)) {
      return Cat(place, ", is damaged");
    }
  }
}

}  // namespace

void ParseProtoText(std::string_view text, const std::string& file, std::string_view what,
                    pb::Message& message) {
  text = WithoutByteOrderMark(text);
  // A comment would swallow all that follows it.
  const bool has_only_carriage_returns =
      text.find('\r') != std::string_view::npos && text.find('\n') == std::string_view::npos;
  if (has_only_carriage_returns)
    throw BadInput({.file = file},
                   "its lines end in a bare carriage return; save it with LF or CRLF");
  pb::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  FirstProblem first;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&first);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(limits::kNesting);
  const bool is_parsed = parser.Parse(&stream, &message);
  if (is_parsed && !first.problem) return;
  first.place.file = file;
  const bool at_end = first.place.line > std::count(text.begin(), text.end(), '\n') &&
                      std::cmp_greater(first.place.column, text.size() - (text.rfind('\n') + 1));
  const bool has_nul = text.find('\0') != std::string_view::npos;
  throw BadInput(first.place,
                 Cat("not ", what, " in protobuf text: ", first.problem.value_or(""),
                     has_nul ? " (podsim reads UTF-8 text; name a binary graph .pb)" : "",
                     at_end && !has_nul ? " The file may be cut off." : ""));
}

void ParseProtoFile(const std::filesystem::path& path, bool is_text, pb::Message& message) {
  const std::string contents = ReadFile(path);
  if (is_text) {
    ParseProtoText(contents, path.string(), "a graph", message);
  } else if (!message.ParseFromString(contents)) {
    throw BadInput({.file = path.string()},
                   Cat("not a binary graph: ", LocateDamage(contents, message),
                       " (name a graph in text .pbtxt)"));
  }
}

}  // namespace podsim
