// MLIR text as a tree of ops, with its aliases resolved. It knows the generic form, and the own
// forms of module, func.func, func.call, arith.constant, the returns, tf_device.replicate and the
// executor dialect.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "podsim/sim/formats/mlir/mlir_attributes.h"
#include "podsim/sim/model/graph.h"

namespace podsim {

struct MlirOp;

struct MlirArg {
  std::string name;
  MlirType type;
  Attrs attrs;
  // Of a replicate.
  std::vector<std::string> inputs;
  bool is_packed = false;
};

struct MlirOp {
  std::string op;
  // A function's name, or an op's location.
  std::string name;
  int line = 0;
  // As they are referred to: "%0", or "%0#1".
  std::vector<std::string> results;
  std::vector<std::string> operands;
  // Empty where the op's own form leaves them out.
  std::vector<MlirType> operand_types;
  Attrs attrs;
  // Of a function or a replicate.
  std::vector<MlirArg> args;
  std::vector<std::vector<MlirOp>> regions;
  // By region: the args that its block's label declares.
  std::vector<std::vector<MlirArg>> block_args;
  std::vector<MlirType> result_types;
};

// Whether it is a function without a body.
bool IsMlirDeclaration(const MlirOp& op);

// Whether it ends a block, and hands its operands to the op around it.
bool IsMlirTerminator(const MlirOp& op);

// The module, whose one region has the functions. A test file may hold several modules, between
// "// -----" lines: `function`, unless it is empty, picks the one that defines it. Throws BadInput,
// with the line.
MlirOp ParseMlir(std::string_view text, const std::string& file, const std::string& function);

}  // namespace podsim
