#include "podsim/sim/lowering/hlo/inlined_size.h"

#include <cstdint>
#include <map>
#include <string_view>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/hlo/syntax/attributes.h"

namespace podsim {
namespace {

class InlinedSizes {
 public:
  explicit InlinedSizes(const HloSyntax& module) : module_(module) {}

  // What recurs or nests too deep counts as empty, since inlining refuses that at once.
  int64_t Of(const HloComputation& computation, int depth) {
    const auto [entry, is_new] = sizes_.try_emplace(&computation);
    if (!is_new || depth > limits::kNesting) return entry->second;
    int64_t size = 0;
    for (const HloInstruction& op : computation.instructions) {
      size += 1 + OfCallees(op, depth + 1);
      if (size > limits::kHloInstructions) {
        module_.Fail(
            op, Cat("with its calls inlined, the module has more instructions than the limit of ",
                    limits::kHloInstructions));
      }
    }
    entry->second = size;
    return size;
  }

 private:
  int64_t OfCallees(const HloInstruction& op, int depth) {
    if (op.opcode.ends_with("-done") || op.opcode.ends_with("-update")) return 0;
    int64_t size = 0;
    for (const std::string_view key : {"calls", "to_apply", "condition", "body", "true_computation",
                                       "false_computation", "branch_computations"}) {
      if (!op.Find(key)) continue;
      // A reducer is inlined once for all who use it.
      const bool is_shared = key == "to_apply" && !op.opcode.starts_with("call");
      for (const HloComputation* callee : HloAttributes(module_, op).Computations(key))
        size += is_shared && sizes_.contains(callee) ? 0 : Of(*callee, depth);
    }
    return size;
  }

  const HloSyntax& module_;
  std::map<const HloComputation*, int64_t> sizes_;
};

}  // namespace

void CheckInlinedSize(const HloSyntax& module) { InlinedSizes(module).Of(module.entry(), 1); }

}  // namespace podsim
