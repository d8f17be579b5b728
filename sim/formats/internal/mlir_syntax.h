// MLIR text as a tree of ops. It knows the generic form, and the own forms of module, func.func,
// func.call, the returns and tf_device.replicate.

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/graph.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

struct MlirType {
  DType dtype = DType::kUnknown;
  // Unset is an unknown rank, and -1 an unknown size. Of a resource, they describe the variable.
  std::optional<Shape> shape;
  DType held = DType::kUnknown;
};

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
  // A dictionary is a list of [key, value] lists.
  Attrs attrs;
  std::vector<MlirArg> args;
  std::vector<std::vector<MlirOp>> regions;
  std::vector<MlirType> result_types;
};

// The module, whose one region has the functions. Throws BadInput, with the line.
MlirOp ParseMlir(std::string_view text, const std::string& file);

}  // namespace podsim
