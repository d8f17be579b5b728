// What one MLIR op means as a node of a graph.

#pragma once

#include <memory>
#include <string>

#include "podsim/sim/formats/mlir/mlir_syntax.h"
#include "podsim/sim/model/graph.h"
#include "podsim/sim/model/op_table.h"

namespace podsim {

// A placeholder, or a variable for a resource. It has no name yet.
NodeDef NodeForArgument(const MlirArg& arg);

// TensorFlow's definition of the op `name`. It is null if the op is a stand-in, which MLIR takes
// with any operands and results, as TensorFlow's tests use tf.opA and tf.B.
std::shared_ptr<const OpDef> FindMlirOpDef(const std::string& name, const MlirOp& op);
OpDef StandInDef(const std::string& name);

// Sets the attrs that MLIR derives from the op's types, in place of any that are written.
void DeriveAttrs(const OpDef& def, const MlirOp& op, NodeDef& node);

bool IsTpuCluster(const MlirOp& op);
// What TensorFlow's TPU rewrite would refuse in a cluster's attrs, or nothing.
std::string MistakeInTpuCluster(const MlirOp& op);

}  // namespace podsim
