// Writes a ProgramCode. A front end adds instructions to sections, and then says which device runs
// which:
//
//   Assembler assembler({});
//   const Assembler::Section all = assembler.NewSection();
//   assembler.Compute(all, {.origin = 0}, "step", {.time = 2ms});
//   assembler.Assign(device_index, all);
//   auto code = std::move(assembler).Finish(device_count, describe_origin);
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

#include "podsim/sim/runtime/code/program_code.h"

namespace podsim {

class Assembler {
 public:
  // A list of instructions. They are laid out in the order in which they were made.
  enum class Section : int {};
  // A place in the code, which a jump may name before it is bound.
  enum class Label : int {};
  using Groups = std::vector<std::vector<int>>;
  enum class Grouping : int {};

  explicit Assembler(const ProgramCode::Dialect& dialect) { code_.dialect = dialect; }

  Section NewSection();
  // The device runs the sections from `first` to `last`, one after another.
  void Assign(int device_index, Section first, Section last);
  void Assign(int device_index, Section section) { Assign(device_index, section, section); }

  // The number of a buffer's or a handle's name. The empty name is 0.
  int Name(std::string_view name);
  const std::string& NameOf(int number) const { return code_.names[number]; }
  int NewTally() { return code_.tallies++; }
  void ReserveSlots(int count) { code_.slots = std::max(code_.slots, count); }
  int NewSlot() { return code_.slots++; }
  instr::Peer PeerTable(absl::flat_hash_map<int, int> peers);
  // No groups at all stand for one of every device.
  Grouping GroupingOf(const Groups& groups);
  ProgramCode::Dialect& dialect() { return code_.dialect; }

  // For an operation that needs no table.
  void Add(Section section, const instr::Context& context, const instr::Operation& operation);

  void Collective(Section section, const instr::Context& context, CollectiveCall call,
                  Grouping grouping, int channel, int slot = instr::kNoSlot);
  void Compute(Section section, const instr::Context& context, std::string name,
               const KernelCost& cost);
  void Allocate(Section section, const instr::Context& context, Allocation allocation,
                int buffer_name);
  void Evaluate(Section section, const instr::Context& context, ProgramCode::ValueStep step,
                int64_t work = 0);

  // Loops nest within one section.
  void BeginRepeat(Section section, const instr::Context& context, int64_t turns);
  void EndRepeat(Section section, const instr::Context& context);
  Label NewLabel();
  // To the section's next instruction.
  void Bind(Label label, Section section);
  void Jump(Section section, const instr::Context& context, Label target);
  // The site's `target_pcs` are left to this.
  void Switch(Section section, const instr::Context& context, ProgramCode::SwitchSite site,
              const std::vector<Label>& targets);

  // Ends a group, whose last instruction joins no next one. Does nothing if the group is empty.
  void CloseGroup(Section section, bool goes_on);
  // Has each slot dropped at the last instruction that reads it, but for those that are `kept`.
  // That is right only where a loop writes all that it carries in each turn.
  void ReleaseSlots(Section section, const std::vector<int>& kept);

  std::shared_ptr<const ProgramCode> Finish(int device_count,
                                            std::function<std::string(int)> describe_origin) &&;

 private:
  struct Place {
    Section section{};
    int offset = -1;
  };

  std::vector<Instruction>& InstructionsOf(Section section) {
    return sections_[static_cast<int>(section)];
  }
  void ResolveTargets(const std::vector<int>& section_starts);

  ProgramCode code_;
  // Until Finish, the pcs in these are the numbers of labels, or not yet set.
  std::vector<std::vector<Instruction>> sections_;
  std::vector<Place> labels_;
  std::map<int, std::pair<Section, Section>> assignments_;
  absl::flat_hash_map<std::string, int> name_numbers_;
  std::map<Groups, int> grouping_numbers_;
};

}  // namespace podsim
