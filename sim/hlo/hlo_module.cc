#include "podsim/sim/hlo/hlo_module.h"

#include "absl/status/status.h"

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/hlo/syntax/syntax.h"

namespace podsim {
namespace {

bool Has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

absl::Status NotCompiled(const HloSyntax& module, std::string_view what) {
  return Refuse(Reason::kNotCompiled, module.file.empty() ? "the text" : module.file, " is ", what,
                ", and podsim runs compiled programs\n  Save this instead: "
                "jax.jit(f).lower(*args).compile().as_text()");
}

// Parameters keep their shardings after partitioning, so those alone prove nothing.
bool AwaitsPartitioning(const HloSyntax& module) {
  if (module.header.Find("is_scheduled") == "true") return false;
  bool is_sharded = Has(module.header.Find("frontend_attributes").value_or(""), "xla.sdy.");
  bool is_per_device = Has(module.entry().name, "_spmd");
  for (const HloComputation& computation : module.computations) {
    for (const HloInstruction& op : computation.instructions) {
      const std::string_view target = op.target();
      if (target == "Sharding" || target.starts_with("SPMD") || target.starts_with("xla.sdy."))
        return true;
      is_sharded |= Has(op.Find("sharding").value_or(""), "devices=") ||
                    Has(op.Find("sharding").value_or(""), "{'") ||
                    Has(op.Find("frontend_attributes").value_or(""), "xla.sdy.");
      is_per_device |=
          op.Find("channel_id") || op.Find("replica_groups") || op.opcode == "partition-id";
    }
  }
  return is_sharded && !is_per_device;
}

std::string_view GuessCompiler(const HloSyntax& module) {
  std::string_view compiler = "cpu";
  for (const HloComputation& computation : module.computations) {
    for (const HloInstruction& op : computation.instructions) {
      if (!op.type.array.tile.empty()) return "tpu";
      const std::string_view config = op.Find("backend_config").value_or("");
      if (op.target().starts_with("__cu") || op.Find("kind") == "kInput" ||
          Has(config, "operation_queue_id") || Has(config, "is_sync") ||
          op.opcode.ends_with("-start")) {
        compiler = "gpu";
      }
    }
  }
  return compiler;
}

}  // namespace

absl::StatusOr<HloModule> HloModule::Load(const std::filesystem::path& path) {
  return Parse(ReadFile(path), path.string());
}

absl::StatusOr<HloModule> HloModule::Parse(std::string text, std::string file) {
  const auto module = std::make_shared<HloSyntax>();
  module->file = std::move(file);
  module->text = std::move(text);
  const std::string_view all = module->text;
  if (!Has(all, "HloModule") &&
      (Has(all, "func.func") || Has(all, "stablehlo.") || Has(all, "mhlo.")))
    return NotCompiled(*module, "StableHLO");
  ParseHloText(*module);
  if (AwaitsPartitioning(*module)) return NotCompiled(*module, "not partitioned yet");
  module->compiler = GuessCompiler(*module);
  return HloModule(module);
}

std::string_view HloModule::name() const { return syntax_->header.name; }
std::string_view HloModule::compiler() const { return syntax_->compiler; }

}  // namespace podsim
