#pragma once

#include <string>

#include "podsim/sim/formats/mlir/mlir_syntax.h"

namespace podsim {

// Turns each tf.IfRegion, tf.CaseRegion and tf.WhileRegion into the op that calls functions, and
// adds those functions to the module. Throws BadInput.
void OutlineControlFlow(MlirOp& module, const std::string& file);

}  // namespace podsim
