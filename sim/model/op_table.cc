// The built-in table is tensorflow_ops.txt: one line an op, sorted, and parsed only on demand.
//
//   name|flags|attrs|inputs|outputs|kernels[|output names]
//
//   flags    s: stateful. x: XLA compiles it, so it runs on TPU, XLA_CPU and XLA_GPU.
//   attr     name:kind:bound[:default]. The kind is t (dtype), l (list of them) or n (count); the
//            bound is the allowed dtypes, or the least count.
//   arg      [&]attr or [&]#dtype, then *attr if a count makes it a list. & marks a ref.
//   kernel   DEVICE[@priority], then attr=dtypes for each constraint. Kernels end in ';'.
//
// Attrs are referred to by position. Dtypes, their sets, bounds and defaults are in hexadecimal.
#include "podsim/sim/model/op_table.h"

#include <charconv>

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

constexpr int kHexadecimal = 16;

std::string_view BuiltInTable() { return EmbeddedFile("sim/model/tensorflow_ops.txt"); }

// Removes and returns the text up to `separator`, which is dropped.
std::string_view Take(std::string_view& text, char separator) {
  const std::string_view piece = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), piece.size() + 1));
  return piece;
}

template <typename Integer>
Integer Number(std::string_view text, int base = 10) {
  Integer number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, base);
  return number;
}

// A binary search over the bytes of the table, which looks at the line around the middle one.
std::string_view FindLine(std::string_view name) {
  std::string_view table = BuiltInTable();
  while (!table.empty()) {
    const size_t middle = table.size() / 2;
    const size_t start = middle == 0 ? 0 : table.rfind('\n', middle - 1) + 1;
    std::string_view after = table.substr(start);
    const std::string_view line = Take(after, '\n');
    const std::string_view found = line.substr(0, line.find('|'));
    if (found == name) return line;
    table = name < found ? table.substr(0, start) : after;
  }
  return {};
}

OpDef::Attr ParseAttr(std::string_view text) {
  using Kind = OpDef::Attr::Kind;
  OpDef::Attr attr{.name = std::string(Take(text, ':'))};
  // The letters are in the order of Kind.
  attr.kind = static_cast<Kind>(std::string_view("tln").find(Take(text, ':')));
  const bool has_default = text.find(':') != std::string_view::npos;
  if (attr.kind == Kind::kCount) {
    attr.least_count = Number<int64_t>(Take(text, ':'), kHexadecimal);
  } else {
    attr.allowed = Number<DTypeSet>(Take(text, ':'), kHexadecimal);
  }
  if (has_default) {
    attr.default_value.emplace();
    while (!text.empty())
      attr.default_value->push_back(Number<int64_t>(Take(text, ','), kHexadecimal));
  }
  return attr;
}

OpDef::Arg ParseArg(std::string_view text) {
  OpDef::Arg arg{.is_ref = Consume(text, "&")};
  if (Consume(text, "#")) {
    arg.dtype = static_cast<DType>(Number<int>(Take(text, '*'), kHexadecimal));
  } else {
    arg.type_attr = Number<int>(Take(text, '*'));
  }
  if (!text.empty()) arg.count_attr = Number<int>(text);
  return arg;
}

OpDef::Kernel ParseKernel(std::string_view text) {
  std::string_view head = Take(text, ' ');
  OpDef::Kernel kernel{.device_type = std::string(Take(head, '@'))};
  kernel.priority = Number<int>(head);
  while (!text.empty()) {
    const int attr = Number<int>(Take(text, '='));
    kernel.constraints.emplace_back(attr, Number<DTypeSet>(Take(text, ' '), kHexadecimal));
  }
  return kernel;
}

template <typename T>
std::vector<T> ParseAll(std::string_view text, char separator, T (*parse)(std::string_view)) {
  std::vector<T> items;
  while (!text.empty()) items.push_back(parse(Take(text, separator)));
  return items;
}

OpDef ParseLine(std::string_view line) {
  OpDef op{.name = std::string(Take(line, '|')), .has_signature = true};
  const std::string_view flags = Take(line, '|');
  op.is_stateful = flags.starts_with('s');
  op.attrs = ParseAll(Take(line, '|'), ' ', ParseAttr);
  op.inputs = ParseAll(Take(line, '|'), ' ', ParseArg);
  op.outputs = ParseAll(Take(line, '|'), ' ', ParseArg);
  op.kernels = ParseAll(Take(line, '|'), ';', ParseKernel);
  while (!line.empty()) op.output_names.emplace_back(Take(line, ' '));
  if (flags.ends_with('x')) {
    for (const char* type : {"TPU", "XLA_CPU", "XLA_GPU"}) {
      op.kernels.push_back({.device_type = type});
    }
  }
  return op;
}

}  // namespace

std::shared_ptr<const OpDef> OpTable::Find(std::string_view name) const {
  if (const auto found = declared_.find(name); found != declared_.end()) return found->second;
  const std::string_view line = FindLine(name);
  return line.empty() ? nullptr : std::make_shared<const OpDef>(ParseLine(line));
}

void OpTable::Declare(OpDef op) {
  auto& slot = declared_[op.name];
  slot = std::make_shared<const OpDef>(std::move(op));
}

std::vector<std::string_view> OpTable::Names() const {
  std::vector<std::string_view> names;
  std::string_view table = BuiltInTable();
  while (!table.empty()) {
    names.push_back(Take(table, '|'));
    // Skips the rest of the line.
    Take(table, '\n');
  }
  for (const auto& [name, op] : declared_) names.emplace_back(name);
  return names;
}

}  // namespace podsim
