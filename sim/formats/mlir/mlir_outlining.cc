// A region may use any value from around it, and a function only its args. So the values that an
// op's regions capture become more operands of the op, and more args of each function. A loop also
// has to pass them on from turn to turn.

#include "podsim/sim/formats/mlir/mlir_outlining.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/graphs/attrs.h"

namespace podsim {
namespace {

struct ValueUses {
  void AddRegionsOf(const MlirOp& outer) {
    for (const std::vector<MlirArg>& args : outer.block_args) {
      for (const MlirArg& arg : args) defined.insert(arg.name);
    }
    for (const std::vector<MlirOp>& region : outer.regions) {
      for (const MlirOp& op : region) {
        defined.insert(op.results.begin(), op.results.end());
        for (size_t i = 0; i < std::min(op.operands.size(), op.operand_types.size()); ++i)
          used.emplace(op.operands[i], op.operand_types[i]);
        AddRegionsOf(op);
      }
    }
  }

  std::set<std::string> defined;
  std::map<std::string, MlirType> used;
};

std::vector<MlirArg> CapturedBy(const MlirOp& op) {
  ValueUses uses;
  uses.AddRegionsOf(op);
  std::vector<MlirArg> captured;
  for (const auto& [name, type] : uses.used) {
    if (!uses.defined.contains(name)) captured.push_back({name, type});
  }
  return captured;
}

void AddOperands(const std::vector<MlirArg>& values, MlirOp& op) {
  for (const MlirArg& value : values) {
    op.operands.push_back(value.name);
    op.operand_types.push_back(value.type);
  }
}

class Outliner {
 public:
  explicit Outliner(const std::string& file) : file_(file) {}

  // Inner ops go first, so that what they capture shows as their operands.
  void Visit(MlirOp& op) {
    for (std::vector<MlirOp>& region : op.regions) {
      for (MlirOp& inner : region) Visit(inner);
    }
    if (op.op == "tf.IfRegion" || op.op == "tf.CaseRegion" || op.op == "tf.WhileRegion")
      Outline(op);
  }

  std::vector<MlirOp> functions;

 private:
  void Outline(MlirOp& op) {
    const bool is_loop = op.op == "tf.WhileRegion";
    const bool is_case = op.op == "tf.CaseRegion";
    const auto yields = [](const std::vector<MlirOp>& region) {
      return !region.empty() && region.back().op == "tf.Yield";
    };
    if ((!is_case && op.regions.size() != 2) || !std::ranges::all_of(op.regions, yields))
      throw BadInput({file_, op.line}, Cat(Quoted(op.op), " needs its regions, each with a Yield"));
    const std::vector<MlirArg> captured = CapturedBy(op);
    AddOperands(captured, op);
    if (is_loop) PassThroughLoop(captured, op);
    std::vector<std::string> names;
    for (size_t i = 0; i < op.regions.size(); ++i) names.push_back(AddFunction(op, i, captured));
    if (is_case) {
      SetAttr(op.attrs, "branches", ListAttr(names));
    } else {
      SetAttr(op.attrs, is_loop ? "cond" : "then_branch", {names[0]});
      SetAttr(op.attrs, is_loop ? "body" : "else_branch", {names[1]});
    }
    op.op.erase(op.op.find("Region"));
    op.regions.clear();
    op.block_args.clear();
  }

  static void PassThroughLoop(const std::vector<MlirArg>& captured, MlirOp& loop) {
    // A condition may yield its args again after its verdict.
    MlirOp& verdict = loop.regions[0].back();
    if (verdict.operands.size() > 1) {
      verdict.operands.resize(1);
      verdict.operand_types.resize(1);
    }
    AddOperands(captured, loop.regions[1].back());
    for (const MlirArg& value : captured) {
      loop.result_types.push_back(value.type);
      if (!loop.results.empty()) loop.results.push_back(Cat(value.name, " after the loop"));
    }
  }

  std::string AddFunction(MlirOp& op, size_t region, const std::vector<MlirArg>& captured) {
    MlirOp function{.op = "func",
                    .name = Cat("_region_", functions.size()),
                    .line = op.line,
                    .attrs = {{"is_private", {true}}},
                    .args = op.block_args[region],
                    .result_types = op.regions[region].back().operand_types};
    function.args.insert(function.args.end(), captured.begin(), captured.end());
    function.regions.push_back(std::move(op.regions[region]));
    functions.push_back(std::move(function));
    return functions.back().name;
  }

  const std::string& file_;
};

}  // namespace

void OutlineControlFlow(MlirOp& module, const std::string& file) {
  if (module.regions.empty()) return;
  Outliner outliner(file);
  outliner.Visit(module);
  std::ranges::move(outliner.functions, std::back_inserter(module.regions[0]));
}

}  // namespace podsim
