// A binary module is written out as HLO text, so that one reader checks and runs both forms.
#include "podsim/sim/formats/hlo/hlo_proto.h"

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/hlo/hlo_proto_attributes.h"
#include "podsim/sim/formats/hlo/hlo_proto_types.h"

namespace podsim {
namespace {

// Newer versions put the computation's id in the upper half of some of an instruction's ids.
uint32_t LocalId(int64_t id) { return static_cast<uint32_t>(id); }

template <typename Key, typename Value>
const Value& Referred(const std::map<Key, Value>& table, Key id, const char* what) {
  const auto found = table.find(id);
  if (found == table.end())
    throw BadInput(Cat("it refers to ", what, " ", id, ", which is not there"));
  return found->second;
}

class ModuleWriter {
 public:
  ModuleWriter(const hlo_proto::Module& module, const std::string& file)
      : module_(module), file_(file) {
    for (const hlo_proto::Computation& computation : module.computations())
      names_[computation.id()] = "%" + computation.name();
    for (const hlo_proto::Schedule::Entry& entry : module.schedule().sequences())
      sequences_[entry.computation_id()] = &entry.instruction_ids();
  }

  std::string Write() && {
    if (!names_.contains(module_.entry_computation_id()))
      throw BadInput("it has no entry computation");
    AddHeader();
    AddStackFrames();
    for (const hlo_proto::Computation& computation : module_.computations())
      AddComputation(computation);
    return std::move(text_);
  }

 private:
  using Instructions = std::map<uint32_t, const hlo_proto::Instruction*>;

  void AddHeader() {
    Append(text_, "HloModule ", module_.name().empty() ? "module" : module_.name());
    if (module_.has_schedule()) text_ += ", is_scheduled=true";
    if (module_.has_device_assignment()) {
      Append(text_, ", replica_count=", module_.device_assignment().replica_count(),
             ", num_partitions=", module_.device_assignment().computation_count());
    }
    Append(text_, ", input_output_alias=", HloAliasesText(module_.input_output_alias().entries()));
    Append(text_,
           ", frontend_attributes=", HloFrontendAttributesText(module_.frontend_attributes()),
           "\n");
  }

  // Rows count from 1. The text has each parent's number one too high.
  void AddStackFrames() {
    const hlo_proto::StackFrames& table = module_.stack_frames();
    text_ += "FileNames\n";
    for (int row = 0; row < table.file_names_size(); ++row)
      Append(text_, row + 1, " \"", absl::CEscape(table.file_names(row)), "\"\n");
    text_ += "FileLocations\n";
    for (int row = 0; row < table.locations_size(); ++row)
      Append(text_, row + 1, " {file_name_id=", table.locations(row).first(),
             " line=", table.locations(row).third(), "}\n");
    text_ += "StackFrames\n";
    for (int row = 0; row < table.frames_size(); ++row) {
      const int64_t parent = LocalId(table.frames(row).second());
      Append(text_, row + 1, " {file_location_id=", table.frames(row).first(),
             " parent_frame_id=", parent + 1, "}\n");
    }
  }

  void AddComputation(const hlo_proto::Computation& computation) {
    Instructions instructions;
    std::vector<const hlo_proto::Instruction*> order;
    for (const hlo_proto::Instruction& op : computation.instructions()) {
      instructions[LocalId(op.id())] = &op;
      order.push_back(&op);
    }
    if (const auto sequence = sequences_.find(computation.id()); sequence != sequences_.end()) {
      order.clear();
      for (const int64_t id : sequence->second->values())
        order.push_back(Referred(instructions, LocalId(id), "instruction"));
    }
    const hlo_proto::Instruction* root =
        Referred(instructions, LocalId(computation.root_id()), "instruction");
    Append(text_, computation.id() == module_.entry_computation_id() ? "ENTRY " : "", "%",
           computation.name(), " {\n");
    for (const hlo_proto::Instruction* op : order) {
      Append(text_, op == root ? "ROOT " : "", InstructionText(*op, instructions), "\n");
      // Many instructions may share one large payload.
      CheckFileSize(file_, text_.size());
    }
    text_ += "}\n";
  }

  std::string InstructionText(const hlo_proto::Instruction& op,
                              const Instructions& instructions) const {
    std::vector<std::string> operands;
    for (const int64_t id : op.operand_ids())
      operands.push_back("%" + Referred(instructions, LocalId(id), "instruction")->name());
    if (op.opcode() == "parameter") operands = {Cat(op.parameter_number())};
    if (op.opcode() == "constant") operands = {HloLiteralText(op.literal())};
    std::vector<std::string> called;
    for (const int64_t id : op.called_computation_ids())
      called.push_back(Referred(names_, id, "computation"));
    return Cat("%", op.name(), " = ", HloTypeText(op.shape()), " ", op.opcode(), "(",
               Join(operands), ")", HloAttributesText(module_, op, called));
  }

  const hlo_proto::Module& module_;
  const std::string& file_;
  // Both by the computation's id.
  std::map<int64_t, std::string> names_;
  std::map<int64_t, const hlo_proto::Numbers*> sequences_;
  std::string text_;
};

}  // namespace

std::string HloProtoAsText(const std::string& bytes, const std::string& file) {
  // A dump holds the module in its first field, where a bare module has its name.
  hlo_proto::Dump dump;
  const bool is_dump = dump.ParseFromString(bytes) && !dump.module().computations().empty();
  if (!is_dump && !dump.mutable_module()->ParseFromString(bytes))
    throw BadInput({.file = file}, "not a binary HLO module: it is cut off or damaged");
  try {
    return ModuleWriter(dump.module(), file).Write();
  } catch (const BadInput& error) {
    throw BadInput({.file = file}, Cat("not a binary HLO module: ", error.problem()));
  }
}

}  // namespace podsim
