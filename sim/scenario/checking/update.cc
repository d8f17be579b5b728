// An update splices the file's text and does not print its JSON again, so that layout and comments
// stay. It walks "expect" and the answer together, passes over each part that matches, and replaces
// the smallest part that does not.
#include "podsim/sim/scenario/checking/update.h"

#include <algorithm>

#include "absl/strings/str_replace.h"

#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/scenario/checking/expectation.h"
#include "podsim/sim/scenario/checking/references.h"
#include "podsim/sim/scenario/steps/op_cost_fields.h"

namespace podsim {
namespace {

std::string SummaryOfChange(std::string_view path, std::string_view before,
                            std::string_view after) {
  constexpr size_t kLongest = 160;
  return Cat(path, ": ", Shortened(before, kLongest), " -> ", Shortened(after, kLongest));
}

class Editor {
 public:
  Editor(Json step, const Tolerance& tolerance, bool is_one_line, bool times_are_lower_bounds)
      : text_(step.document().text()),
        tolerance_(tolerance),
        is_one_line_(is_one_line),
        times_are_lower_bounds_(times_are_lower_bounds) {
    const size_t end = text_.find('\n');
    const bool has_crlf = end != std::string::npos && end > 0 && text_[end - 1] == '\r';
    newline_ = has_crlf ? "\r\n" : "\n";
  }

  // After the object's last member. Each text is compact JSON.
  void AddMembers(Json object, const Keyed<std::string>& members) {
    if (members.empty()) return;
    JsonSpan last;
    for (const Json member : object) last = member.Span();
    std::string indent(IndentAt(last.key_begin));
    if (last.line == object.Span().line) indent = Cat(IndentAt(object.Span().begin), " ");
    std::string added;
    std::vector<std::string> summaries;
    for (const auto& [key, text] : members) {
      std::string path = object.Path();
      AppendKeyToPath(path, key);
      summaries.push_back(SummaryOfChange(path, "nothing", text));
      const std::string start = Cat(JsonQuote(key), ": ");
      Append(added, ",", is_one_line_ ? " " : Cat(newline_, indent), start,
             Format(JsonDocument::Parse(text)->root(), indent, indent.size() + start.size()));
    }
    // A comment at the end of the line stays beside the value that it describes.
    const size_t after = text_.find_first_not_of(" \t", last.end);
    const bool has_remark = text_.substr(after).starts_with("//");
    const size_t at = has_remark ? text_.find_first_of("\r\n", after) : last.end;
    if (has_remark) edits.push_back({last.end, last.end, ","});
    edits.push_back({at, at, added.substr(has_remark ? 1 : 0), Join(summaries, "\n")});
  }

  void SetMembers(Json object, Json members) {
    Keyed<std::string> added;
    for (const Json member : members) {
      const std::optional<Json> old = object.Find(member.key());
      if (!old) added.emplace_back(member.key(), JsonText(member));
      if (!old || JsonText(*old) == JsonText(member)) continue;
      // Checks of what the backend does not answer stay.
      const bool stays = member.key() == "expect" && old->size() > 0 && !old->Find("$from") &&
                         old->Find("error").has_value() == member.Find("error").has_value();
      if (stays) {
        SetMembers(*old, member);
      } else {
        Replace(*old, member);
      }
    }
    AddMembers(object, added);
  }

  // `expected` is `written`, with any references resolved.
  void Reconcile(Json written, Json expected, Json actual, Measure measure) {
    if (Matches(expected, actual, tolerance_)) return;
    PODSIM_CHECK(!IsReference(written));
    if (written.is_object() && ReconcileObject(written, expected, actual, measure)) return;
    if (written.is_array() && actual.is_array() && written.size() == actual.size()) {
      auto wanted = expected.begin();
      auto found = actual.begin();
      for (const Json element : written) {
        Reconcile(element, *wanted, *found, measure);
        ++wanted;
        ++found;
      }
      return;
    }
    if (written.is_array() && actual.is_array() && written.size() > 0 && actual.size() > 0) {
      Resize(written, expected, actual, measure);
      return;
    }
    Replace(written, Expecting(actual, measure)->root());
  }

  std::unique_ptr<JsonDocument> Expecting(Json actual, Measure measure) const {
    return JsonDocument::Parse(ExpectationOf(actual, measure, times_are_lower_bounds_));
  }

  void Replace(Json written, Json actual) {
    const JsonSpan& span = written.Span();
    const std::string_view indent = IndentAt(span.key_begin);
    const size_t column = indent.size() + span.begin - span.key_begin;
    edits.push_back({span.begin, span.end, CommentsIn(written) + Format(actual, indent, column),
                     SummaryOfChange(written.Path(), JsonText(written), JsonText(actual))});
  }

  std::vector<TextEdit> edits;

 private:
  // False, with nothing changed, if no member would remain.
  bool ReconcileObject(Json written, Json expected, Json actual, Measure measure) {
    const MemberIndex index(actual);
    std::vector<bool> keep;
    for (const Json member : expected) {
      const std::optional<Json> found = index.Find(member.key());
      if (IsMatcher(member)) {
        keep.push_back(MatcherHolds(member, actual, tolerance_));
      } else if (found && member.key() == "trace_hash" && measure == Measure::kOpen) {
        keep.push_back(Matches(member, *found, tolerance_));
      } else {
        keep.push_back(found.has_value());
      }
    }
    // What is left of a band that a time has left would no longer hold it.
    const bool is_figure =
        measure != Measure::kOpen && measure != Measure::kPlain && actual.is_number();
    if (is_figure) return false;
    if (std::count(keep.begin(), keep.end(), true) == 0) return false;
    auto wanted = expected.begin();
    size_t position = 0;
    for (const Json member : written) {
      const std::optional<Json> found = index.Find(member.key());
      if (found && keep[position])
        Reconcile(member, *wanted, *found, MeasureUnder(measure, member.key()));
      ++position;
      ++wanted;
    }
    RemoveAllBut(written, keep);
    return true;
  }

  void Resize(Json written, Json expected, Json actual, Measure measure) {
    std::vector<bool> keep;
    auto wanted = expected.begin();
    auto found = actual.begin();
    size_t end = 0;
    for (const Json element : written) {
      const bool is_kept = found != actual.end();
      keep.push_back(is_kept);
      if (!is_kept) continue;
      Reconcile(element, *wanted, *found, measure);
      end = element.Span().end;
      ++wanted;
      ++found;
    }
    RemoveAllBut(written, keep);
    const bool is_spread = (*written.begin()).Span().line != written.Span().line;
    const std::string gap =
        is_spread ? Cat(newline_, IndentAt((*written.begin()).Span().begin)) : " ";
    std::string added;
    for (; found != actual.end(); ++found)
      Append(added, ",", gap, FormatJsonLine(Expecting(*found, measure)->root()));
    edits.push_back({end, end, added,
                     SummaryOfChange(written.Path(), Counted(std::ssize(written), "element"),
                                     Counted(std::ssize(actual), "element"))});
  }

  void RemoveAllBut(Json container, const std::vector<bool>& keep) {
    const auto last_kept = keep.rend() - std::find(keep.rbegin(), keep.rend(), true) - 1;
    ptrdiff_t position = 0;
    for (const Json child : container) {
      const JsonSpan& span = child.Span();
      if (!keep[position]) {
        const std::string summary =
            container.is_object() ? SummaryOfChange(child.Path(), JsonText(child), "nothing") : "";
        edits.push_back({StartOfRemoval(span), span.end, CommentsIn(child), summary});
      }
      if (span.comma != 0 && (!keep[position] || position == last_kept)) {
        edits.push_back({span.comma, span.comma + size_t{1}, ""});
      }
      ++position;
    }
  }

  // Takes the blanks before a value with it, and its line if it has one to itself.
  size_t StartOfRemoval(const JsonSpan& span) const {
    const size_t start = text_.find_last_not_of(" \t", span.key_begin - 1) + 1;
    const bool ends_line = text_.substr(std::max(span.end, span.comma + 1)).starts_with(newline_);
    return ends_line && text_.substr(0, start).ends_with(newline_) ? start - newline_.size()
                                                                   : start;
  }

  // The offset of the closing quote.
  size_t EndOfString(size_t opening_quote) const {
    size_t at = opening_quote + 1;
    while (text_[at] != '"') {
      const bool is_escape = text_[at] == '\\';
      at += is_escape ? 2 : 1;
    }
    return at;
  }

  // Those within a value that is going, in a form that can stand before other text.
  std::string CommentsIn(Json value) const {
    std::string comments;
    const JsonSpan& span = value.Span();
    for (size_t at = span.begin; at < span.end; ++at) {
      if (text_[at] == '"') {
        at = EndOfString(at);
      } else if (text_[at] == '/') {
        const bool is_block = text_[at + 1] == '*';
        const size_t end =
            is_block ? text_.find("*/", at + 2) + 2 : text_.find_first_of("\r\n", at);
        Append(comments, text_.substr(at, end - at),
               is_block ? " " : Cat(newline_, IndentAt(span.key_begin), "  "));
        at = end - 1;
      }
    }
    return comments;
  }

  std::string_view IndentAt(size_t offset) const {
    if (is_one_line_) return {};
    const size_t start = text_.rfind('\n', offset) + 1;
    return text_.substr(start, text_.find_first_not_of(" \t", start) - start);
  }

  std::string Format(Json value, std::string_view indent, size_t column) const {
    if (is_one_line_) return FormatJsonLine(value);
    return absl::StrReplaceAll(FormatJson(value, indent, column), {{"\n", ToAbsl(newline_)}});
  }

  std::string_view text_;
  Tolerance tolerance_;
  bool is_one_line_;
  bool times_are_lower_bounds_;
  std::string_view newline_;
};

}  // namespace

std::vector<TextEdit> EditsToAgree(Json written, const StepHeader& header, Json answer,
                                   bool is_one_line) {
  Editor editor(written, header.tolerance, is_one_line, !UncostedOpsOf(answer).empty());
  const std::optional<Json> expect = written.Find("expect");
  if (!expect) {
    editor.AddMembers(written, {{"expect", editor.Expecting(answer, Measure::kOpen)->text()}});
  } else if (expect->size() == 0 ||
             header.expect->Find("error").has_value() != answer.Find("error").has_value()) {
    editor.Replace(*expect, editor.Expecting(answer, Measure::kOpen)->root());
  } else {
    editor.Reconcile(*expect, *header.expect, answer, Measure::kOpen);
  }
  return std::move(editor.edits);
}

std::vector<TextEdit> EditsToSet(Json written, Json members, bool is_one_line) {
  Editor editor(written, {}, is_one_line, /*times_are_lower_bounds=*/false);
  editor.SetMembers(written, members);
  return std::move(editor.edits);
}

std::string ApplyEdits(std::string_view text, std::vector<TextEdit> edits) {
  std::stable_sort(edits.begin(), edits.end(), [](const TextEdit& a, const TextEdit& b) {
    return std::pair(a.begin, a.end) < std::pair(b.begin, b.end);
  });
  std::string result;
  size_t copied = 0;
  for (const TextEdit& edit : edits) {
    Append(result, text.substr(copied, edit.begin - copied), edit.text);
    copied = edit.end;
  }
  return result.append(text.substr(copied));
}

}  // namespace podsim
