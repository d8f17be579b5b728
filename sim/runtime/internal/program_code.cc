#include "podsim/sim/runtime/internal/program_code.h"

#include <algorithm>

#include "podsim/sim/base/internal/text.h"
#include "podsim/sim/runtime/program.h"

namespace podsim {

std::string ProgramCode::Locate(int pc) const {
  if (locate) return locate(pc);
  std::string path = Cat(instructions[pc].position);
  for (int loop = instructions[pc].loop; loop >= 0; loop = instructions[loop].loop) {
    path = Cat(instructions[loop].position, ".", path);
  }
  return Cat("op ", path);
}

bool Program::UsesOnlyCalibratedOps() const {
  using Kind = Instruction::Kind;
  return std::ranges::all_of(code_->instructions, [&](const Instruction& op) {
    if (op.kind == Kind::kCollective)
      return code_->collectives[op.operand].call.spec.is_calibrated_kind();
    if (op.kind == Kind::kCompute) return code_->kernels[op.operand].cost.time.has_value();
    return op.kind != Kind::kSend && op.kind != Kind::kReceive && op.kind != Kind::kCopyIn &&
           op.kind != Kind::kCopyOut;
  });
}

}  // namespace podsim
