// Reads the structure of a module: its header, tables, computations and instructions.

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/hlo/syntax/scanner.h"
#include "podsim/sim/hlo/syntax/syntax.h"

namespace podsim {
namespace {

constexpr std::array<std::string_view, 4> kTables = {"FileNames", "FunctionNames", "FileLocations",
                                                     "StackFrames"};

class Parser {
 public:
  Parser(HloSyntax& module, std::string_view text, int line)
      : module_(module), in_(text, module.file, line) {}

  void Parse() {
    HloInstruction& header = module_.header;
    header.line = in_.line();
    header.opcode = "HloModule";
    header.name = "module";
    if (in_.TakeWord("HloModule")) {
      header.name = in_.Chunk();
      ParseAttributes(header);
    }
    while (!in_.AtEnd()) {
      if (!ParseTable()) ParseComputation();
    }
    if (module_.entry_position >= 0) return;
    // XLA then takes the last computation. But it never prints such a module, so one that it
    // printed has lost its end.
    const bool was_printed = header.Find("entry_computation_layout").has_value();
    if (was_printed || module_.computations.empty())
      in_.Fail("the text is cut off: it has no ENTRY computation");
    module_.entry_position = static_cast<int>(module_.computations.size()) - 1;
  }

 private:
  static std::string_view Through(std::string_view first, std::string_view last) {
    return {&first.front(), &last.back() + 1};
  }

  void ParseAttributes(HloInstruction& op) {
    while (in_.Take(",")) {
      const std::string_view key = in_.Word();
      in_.Expect("=");
      std::string_view value = in_.Chunk();
      // These two have a space in them, and the first may have a comma.
      if (key == "replica_groups" && value.starts_with("mesh")) {
        if (in_.Take(",")) in_.Chunk();
        value = Through(value, in_.Chunk());
      } else if (key == "literal" && !value.starts_with('(')) {
        value = Through(value, in_.Chunk());
      }
      op.attributes.emplace_back(key, value);
    }
  }

  bool ParseTable() {
    for (const std::string_view table : kTables) {
      if (!in_.TakeWord(table)) continue;
      while (absl::ascii_isdigit(in_.Peek())) {
        const int64_t number = in_.Integer();
        module_.rows[{table, number}] = in_.Chunk();
      }
      return true;
    }
    return false;
  }

  void ParseComputation() {
    const auto position = static_cast<int>(module_.computations.size());
    if (in_.TakeWord("ENTRY")) {
      if (module_.entry_position >= 0) in_.Fail("a second computation is marked ENTRY");
      module_.entry_position = position;
    }
    HloComputation computation{.name = in_.Word()};
    if (computation.name == "HloModule")
      in_.Fail("a second module starts here; save each in a file of its own");
    const bool is_new = module_.positions.emplace(std::string(computation.name), position).second;
    if (!is_new) in_.Fail(Cat("a second computation is named ", Quoted(computation.name)));
    // The signature repeats what the instructions say.
    if (in_.Peek() == '(') {
      in_.Chunk();
      in_.Expect("->");
      in_.Type();
    }
    in_.Expect("{");
    names_.clear();
    do {
      ParseInstruction(computation);
    } while (!in_.Take("}"));
    if (computation.root < 0)
      computation.root = static_cast<int>(computation.instructions.size()) - 1;
    HloInstruction unused;
    ParseAttributes(unused);
    module_.computations.push_back(std::move(computation));
  }

  void ParseInstruction(HloComputation& computation) {
    if (in_.AtEnd())
      in_.FailExpecting(Cat("the rest of the computation ", Quoted(computation.name)));
    const auto position = static_cast<int>(computation.instructions.size());
    HloInstruction op{.line = in_.line()};
    if (in_.TakeWord("ROOT")) {
      if (computation.root >= 0) in_.Fail("a second instruction is marked ROOT");
      computation.root = position;
    }
    op.name = in_.Word();
    in_.Expect("=");
    op.type = in_.Type();
    op.opcode = in_.Word();
    if (op.opcode == "constant" || op.opcode == "parameter") {
      if (in_.Peek() != '(') in_.FailExpecting("'('");
      const std::string_view chunk = in_.Chunk();
      op.literal = Trim(chunk.substr(1, chunk.size() - 2));
    } else {
      ParseOperands(op);
    }
    ParseAttributes(op);
    const bool is_new = names_.emplace(ToAbsl(op.name), position).second;
    if (!is_new) module_.Fail(op, "an earlier instruction has this name");
    ++instructions_;
    if (instructions_ > limits::kHloInstructions)
      in_.Fail(
          Cat("the module has more instructions than the limit of ", limits::kHloInstructions));
    computation.instructions.push_back(std::move(op));
  }

  // Older versions print each operand's type before its name.
  bool IsAtType() const {
    HloScanner ahead = in_;
    if (ahead.Peek() == '(') return true;
    ahead.Word();
    return ahead.Touches('[') || ahead.Touches('(');
  }

  void ParseOperands(HloInstruction& op) {
    in_.Expect("(");
    in_.Items(")", [&] {
      if (IsAtType()) in_.Type();
      const std::string_view name = in_.Word();
      const auto operand = names_.find(ToAbsl(name));
      if (in_.AtEnd()) in_.FailExpecting("')'");
      if (operand == names_.end())
        module_.Fail(op, Cat("no earlier instruction is named ", Quoted(name)));
      op.operands.push_back(operand->second);
    });
  }

  HloSyntax& module_;
  HloScanner in_;
  absl::flat_hash_map<absl::string_view, int> names_;
  int64_t instructions_ = 0;
};

// A name, and then its signature or its brace.
bool OpensComputation(std::string_view line) {
  if (Consume(line, "ENTRY ")) line = Trim(line);
  const size_t name_end = line.find_first_of(" \t({");
  if (name_end == 0 || name_end == std::string_view::npos || line.starts_with("//")) return false;
  const std::string_view rest = Trim(line.substr(name_end));
  const bool has_signature = rest.starts_with('(') && rest.find("->") != std::string_view::npos;
  return rest.starts_with('{') || has_signature;
}

// The first "HloModule" that starts a line, or else the first anywhere.
size_t FindHeader(std::string_view text) {
  constexpr std::string_view kKeyword = "HloModule";
  constexpr std::string_view kBlanksAndByteOrderMark = " \t\xef\xbb\xbf";
  const size_t first = text.find(kKeyword);
  for (size_t at = first; at != std::string_view::npos; at = text.find(kKeyword, at + 1)) {
    const size_t before = text.substr(0, at).find_last_not_of(kBlanksAndByteOrderMark);
    if (before == std::string_view::npos || text[before] == '\n') return at;
  }
  return first;
}

// A prompt, a title or a byte order mark may come before the module. One without a header starts at
// its first table or computation.
size_t FindModule(std::string_view text) {
  const size_t header = FindHeader(text);
  if (header != std::string_view::npos) return header;
  for (const std::string_view line : Split(WithoutByteOrderMark(text), '\n')) {
    const bool opens_table = std::ranges::count(kTables, Trim(line)) > 0;
    if (opens_table || OpensComputation(Trim(line))) return line.data() - text.data();
  }
  return std::string_view::npos;
}

}  // namespace

void ParseHloText(HloSyntax& module) {
  const std::string_view text = module.text;
  const size_t start = FindModule(text);
  if (start == std::string_view::npos) {
    throw BadInput(
        {module.file, 1},
        "this is no HLO text in UTF-8: no line starts with 'HloModule' or a computation\n  Save "
        "jax.jit(f).lower(*args).compile().as_text()");
  }
  const int line = 1 + static_cast<int>(std::count(text.begin(), text.begin() + start, '\n'));
  const std::string_view first_line = text.substr(start, text.find('\n', start) - start);
  if (first_line.find("\\n\\n") != std::string_view::npos) {
    throw BadInput({module.file, line},
                   "this is Python's repr of the text, with \\n for line ends; write or print the "
                   "text itself");
  }
  Parser(module, text.substr(start), line).Parse();
}

}  // namespace podsim
