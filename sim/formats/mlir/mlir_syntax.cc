#include "podsim/sim/formats/mlir/mlir_syntax.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/graphs/attrs.h"

namespace podsim {
namespace {

// Recursive descent, with a function for each form of op. Each starts after the op's name, and
// fills in what its form has.
class Parser : private MlirAttributeParser {
 public:
  Parser(std::string_view text, const std::string& file, int line)
      : MlirAttributeParser(text, file, line) {}

  MlirOp Module() {
    ReadLocationAliases();
    MlirOp top{.op = "module", .regions = {{}}};
    while (!AtEnd()) {
      if (Peek() == '#' || Peek() == '!') {
        AliasDefinition();
      } else if (Take("{-#")) {
        // The file's metadata, such as the bytes of constants that were left out.
        Advance(rest_.find("#-}"));
        Expect("#-}");
      } else {
        top.regions[0].push_back(Op());
      }
    }
    const auto is_module = [](const MlirOp& op) { return op.op == "module"; };
    const auto first = std::find_if(top.regions[0].begin(), top.regions[0].end(), is_module);
    if (first == top.regions[0].end()) return top;
    if (top.regions[0].size() > 1)
      throw BadInput({*file_, top.regions[0][1].line},
                     "this is a second module; put each in a file of its own, or choose one with "
                     R"("graph": {"file": ..., "function": ...})");
    return std::move(*first);
  }

 private:
  std::string Value() {
    Expect("%");
    const std::string name = Cat("%", Word());
    const std::string number = Take("#") ? Word() : "0";
    return number == "0" ? name : Cat(name, "#", number);
  }

  void AddAttrs(MlirOp& op, std::string_view open) {
    if (!Take(open)) return;
    for (auto& attr : Dictionary("}")) op.attrs.push_back(std::move(attr));
    if (open == "<{") Expect(">");
  }

  // A declaration's have no names.
  MlirArg Arg(bool has_name = true) {
    MlirArg arg;
    if (has_name) {
      arg.name = Value();
      Expect(":");
    }
    arg.type = Type();
    if (Take("{")) arg.attrs = Dictionary("}");
    Location();
    return arg;
  }

  std::vector<MlirArg> BlockLabel() {
    std::vector<MlirArg> args;
    if (!Take("^")) return args;
    Word();
    if (Take("(")) List(")", [&] { args.push_back(Arg()); });
    Expect(":");
    return args;
  }

  void Region(MlirOp& op) {
    ++depth_;
    if (depth_ > limits::kNesting)
      Fail(Cat("regions nest deeper than the limit of ", limits::kNesting));
    std::vector<MlirOp> ops;
    Expect("{");
    op.block_args.push_back(BlockLabel());
    while (!Take("}")) ops.push_back(Op());
    op.regions.push_back(std::move(ops));
    --depth_;
  }

  static void AddResultDevice(MlirOp& function, size_t result, const Attrs& attrs) {
    function.attrs.emplace_back(Cat("result ", result),
                                AttrValue{NodeAttrs(attrs).Text("tf.device").value_or("")});
  }

  void ResultTypes(MlirOp& op) {
    const auto add = [&] { op.result_types.push_back(Type()); };
    if (!Take("(")) {
      add();
      return;
    }
    List(")", [&] {
      add();
      if (Take("{")) AddResultDevice(op, op.result_types.size() - 1, Dictionary("}"));
    });
  }

  // After its opening bracket.
  void FunctionalType(MlirOp& op) {
    List(")", [&] { op.operand_types.push_back(Type()); });
    Expect("->");
    ResultTypes(op);
  }

  void Generic(MlirOp& op) {
    Expect("(");
    List(")", [&] { op.operands.push_back(Value()); });
    AddAttrs(op, "<{");
    if (Take("(")) List(")", [&] { Region(op); });
    AddAttrs(op, "{");
    for (const char* token : {":", "("}) Expect(token);
    FunctionalType(op);
  }

  // A function in the generic form has as attrs what its own form writes out.
  void ReadGenericFunction(MlirOp& op) const {
    if (op.regions.size() != 1) Fail("a function needs one region");
    const NodeAttrs attrs(op.attrs);
    op.name = attrs.Text("sym_name").value_or("");
    if (op.regions[0].empty()) {
      op.regions.clear();
      return;
    }
    op.args = op.block_args[0];
    op.result_types = op.regions[0].back().operand_types;
    const auto dictionary_of = [&](const char* key, size_t position) {
      const AttrValue* value = FindAttr(op.attrs, key);
      const auto* list = value == nullptr ? nullptr : value->get<std::vector<AttrValue>>();
      return list != nullptr && position < list->size() ? MembersOf(&(*list)[position]) : Attrs();
    };
    const bool is_private = attrs.Text("sym_visibility") == "private";
    for (size_t i = 0; i < op.args.size(); ++i) op.args[i].attrs = dictionary_of("arg_attrs", i);
    for (size_t i = 0; i < op.result_types.size(); ++i)
      AddResultDevice(op, i, dictionary_of("res_attrs", i));
    SetAttr(op.attrs, "is_private", {is_private});
  }

  // Its operands are n for each replicated arg, and then one for each packed arg.
  void ReadGenericReplicate(MlirOp& op) const {
    const NodeAttrs attrs(op.attrs);
    const Shape segments = attrs.Integers("operandSegmentSizes").value_or(Shape{0});
    const int64_t replicas = attrs.Integer("n").value_or(0);
    if (op.regions.size() != 1 || segments.empty() || replicas < 1)
      Fail("a replicate needs its n, its operandSegmentSizes and one region");
    int64_t taken = 0;
    for (MlirArg arg : op.block_args[0]) {
      arg.is_packed = taken >= segments[0];
      const int64_t count = arg.is_packed ? 1 : replicas;
      if (count > std::ssize(op.operands) - taken) Fail("a replicate has too few operands");
      arg.inputs.assign(op.operands.begin() + taken, op.operands.begin() + taken + count);
      taken += count;
      op.args.push_back(std::move(arg));
    }
  }

  void Function(MlirOp& op) {
    const bool is_private = Take("private") || Take("nested");
    op.attrs.emplace_back("is_private", AttrValue{is_private});
    Take("public");
    Expect("@");
    op.name = Word();
    Expect("(");
    const bool names_args = Peek() == '%';
    List(")", [&] { op.args.push_back(Arg(names_args)); });
    if (Take("->")) ResultTypes(op);
    if (Take("attributes")) AddAttrs(op, "{");
    const bool has_body = Peek() == '{' && !rest_.starts_with("{-#");
    if (has_body && !names_args && !op.args.empty())
      Fail("a function with a body needs names for its arguments");
    if (has_body || (names_args && !is_private)) Region(op);
  }

  void Replicate(MlirOp& op) {
    const auto add_arg = [&] {
      MlirArg& arg = op.args.emplace_back();
      arg.is_packed = !Take("[");
      if (arg.is_packed) {
        arg.inputs.push_back(Value());
      } else {
        List("]", [&] { arg.inputs.push_back(Value()); });
      }
      Expect("as");
      arg.name = Value();
      Expect(":");
      arg.type = Type();
    };
    if (Take("(")) List(")", add_arg);
    AddAttrs(op, "{");
    Region(op);
  }

  void Results(MlirOp& op) {
    if (Peek() != '%') return;
    List("=", [&] {
      const std::string name = Value();
      const int64_t count = Take(":") ? ParseInt(Word()).value_or(0) : 1;
      if (count < 1 || count + std::ssize(op.results) > limits::kNodeOutputs)
        Fail(Cat("an op has from 1 to ", limits::kNodeOutputs, " results"));
      for (int i = 0; i < count; ++i) op.results.push_back(i == 0 ? name : Cat(name, "#", i));
    });
  }

  void Operands(MlirOp& op) {
    if (Peek() != '%') return;
    do {
      op.operands.push_back(Value());
    } while (Take(","));
  }

  void Terminator(MlirOp& op) {
    AddAttrs(op, "{");
    Operands(op);
    if (!op.operands.empty()) {
      Expect(":");
      do {
        op.operand_types.push_back(Type());
      } while (Take(","));
    }
    AddAttrs(op, "{");
  }

  // `island wraps OP` is short for an island of that op, which yields its results.
  void Island(MlirOp& op) {
    if (Take("(")) List(")", [&] { op.operands.push_back(Value()); });
    if (!Take("wraps")) {
      Region(op);
      AddAttrs(op, "{");
      return;
    }
    if (Peek() != '"') FailExpecting("an op in the generic form");
    MlirOp wrapped = Op();
    if (!op.results.empty()) wrapped.results.assign(op.results.begin(), op.results.end() - 1);
    MlirOp yield{.op = "tf_executor.yield", .line = op.line, .operands = wrapped.results};
    std::vector<MlirOp>& region = op.regions.emplace_back();
    region.push_back(std::move(wrapped));
    region.push_back(std::move(yield));
  }

  void EnterFrame(MlirOp& op) {
    Expect("frame");
    op.attrs.emplace_back("frame_name", AttrValue{Word()});
    if (Take("parallel_iterations")) Word();
    const bool is_constant = Take("constant");
    op.attrs.emplace_back("is_constant", AttrValue{is_constant});
  }

  // Switch, Merge and the like. Their short form gives one type, that of the data.
  void ControlFlow(MlirOp& op) {
    if (op.op.ends_with(".Sink")) {
      Expect("[");
      List("]", [&] { op.operands.push_back(Value()); });
    }
    Operands(op);
    if (op.op.ends_with(".Enter")) EnterFrame(op);
    int64_t outputs = op.op.ends_with(".Switch") ? 2 : 1;
    if (op.op.ends_with("._SwitchN")) {
      Expect("of");
      outputs = ParseInt(Word()).value_or(0);
      if (outputs < 1 || outputs > limits::kNodeOutputs) FailExpecting("a number of outputs");
      if (Take("(")) List(")", [&] { op.operands.push_back(Value()); });
    }
    if (!op.op.ends_with(".ControlTrigger")) {
      Expect(":");
      if (Take("(")) {
        FunctionalType(op);
      } else {
        op.result_types.assign(outputs, Type());
        if (op.op.ends_with(".Merge")) op.result_types.push_back({DType::kS32, Shape()});
      }
    }
    AddAttrs(op, "{");
  }

  void Constant(MlirOp& op) {
    AddAttrs(op, "{");
    op.attrs.emplace_back("value", Attribute());
    const TensorLiteral* value = NodeAttrs(op.attrs).Literal("value");
    if (value == nullptr) Fail("podsim reads only constants that are tensors");
    op.result_types.push_back({value->dtype, value->shape});
  }

  void OwnForm(MlirOp& op) {
    if (op.op == "func") {
      Function(op);
    } else if (op.op == "tf_device.replicate") {
      Replicate(op);
    } else if (op.op == "tf_executor.island") {
      Island(op);
    } else if (op.op == "arith.constant") {
      Constant(op);
    } else if (IsMlirTerminator(op)) {
      Terminator(op);
    } else if (op.op == "call") {
      Expect("@");
      op.attrs.emplace_back("callee", AttrValue{Word()});
      Generic(op);
    } else if (op.op == "module") {
      if (Take("@")) Word();
      if (Take("attributes")) AddAttrs(op, "{");
      Region(op);
    } else if (op.op == "tf_executor.graph") {
      Region(op);
      AddAttrs(op, "{");
    } else if (op.op.starts_with("tf_executor.")) {
      ControlFlow(op);
    } else {
      Fail(Cat("the op ", Quoted(op.op), " is outside the part of MLIR that podsim reads",
               op.op.starts_with("tf.") ? "; write it in the generic form, with quotes" : ""));
    }
  }

  MlirOp Op() {
    MlirOp op{.line = line()};
    Results(op);
    const bool is_generic = Peek() == '"';
    if (Peek() == '^') Fail("podsim does not read a region of several blocks");
    op.op = Word();
    if (op.op.starts_with("func.") || op.op.starts_with("builtin."))
      op.op = op.op.substr(op.op.find('.') + 1);
    if (is_generic) {
      Generic(op);
      if (op.op == "func") ReadGenericFunction(op);
      if (op.op == "tf_device.replicate") ReadGenericReplicate(op);
    } else {
      OwnForm(op);
    }
    if (op.op == "arith.constant") op.op = "tf.Const";
    std::string location = Location();
    if (op.op != "func") op.name = std::move(location);
    return op;
  }
};

bool DefinesFunction(const MlirOp& module, const std::string& name) {
  const auto has_name = [&](const MlirOp& op) {
    return op.op == "func" && op.name == name && !IsMlirDeclaration(op);
  };
  return module.regions.size() == 1 && std::ranges::any_of(module.regions[0], has_name);
}

}  // namespace

bool IsMlirDeclaration(const MlirOp& op) { return op.op == "func" && op.regions.empty(); }

bool IsMlirTerminator(const MlirOp& op) {
  return op.op == "return" || op.op == "tf_device.return" || op.op == "tf_executor.yield" ||
         op.op == "tf_executor.fetch" || op.op == "tf.Yield";
}

MlirOp ParseMlir(std::string_view text, const std::string& file, const std::string& function) {
  text = WithoutByteOrderMark(text);
  if (function.empty()) return Parser(text, file, 1).Module();
  std::optional<MlirOp> found;
  int line = 1;
  while (!text.empty()) {
    const std::string_view part = text.substr(0, text.find("\n// -----", 1));
    // Other parts of a test file are often wrong on purpose, so they are not parsed.
    if (part.find(function) != std::string_view::npos) {
      MlirOp module = Parser(part, file, line).Module();
      if (DefinesFunction(module, function)) {
        if (found) throw BadInput({file, line}, Cat("a second module defines ", Quoted(function)));
        found = std::move(module);
      }
    }
    line += static_cast<int>(std::ranges::count(part, '\n'));
    text.remove_prefix(part.size());
  }
  if (!found) throw BadInput({.file = file}, Cat("it has no function ", Quoted(function)));
  return *std::move(found);
}

}  // namespace podsim
