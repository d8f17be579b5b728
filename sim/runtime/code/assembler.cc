#include "podsim/sim/runtime/code/assembler.h"

#include <iterator>

#include "podsim/sim/base/support/check.h"

namespace podsim {
namespace {

// Returns the entry's position.
template <typename Entry>
int AddToTable(std::vector<Entry>& table, Entry entry) {
  table.push_back(std::move(entry));
  return static_cast<int>(table.size()) - 1;
}

}  // namespace

Assembler::Section Assembler::NewSection() { return Section{AddToTable(sections_, {})}; }

void Assembler::Assign(int device_index, Section first, Section last) {
  PODSIM_CHECK(first <= last);
  assignments_[device_index] = {first, last};
}

int Assembler::Name(std::string_view name) {
  if (name.empty()) return 0;
  const auto [entry, is_new] = name_numbers_.try_emplace(std::string(name), code_.names.size());
  if (is_new) code_.names.emplace_back(name);
  return entry->second;
}

instr::Peer Assembler::PeerTable(absl::flat_hash_map<int, int> peers) {
  return instr::PeerByTable{AddToTable(code_.peer_tables, std::move(peers))};
}

void Assembler::Add(Section section, const instr::Context& context,
                    const instr::Operation& operation) {
  InstructionsOf(section).push_back({context, operation});
}

Assembler::Grouping Assembler::GroupingOf(const Groups& groups) {
  if (groups.empty()) return Grouping{ProgramCode::kEveryDevice};
  const auto [entry, is_new] = grouping_numbers_.try_emplace(groups, code_.groupings.size());
  if (is_new) code_.groupings.push_back(groups);
  return Grouping{entry->second};
}

void Assembler::Collective(Section section, const instr::Context& context, CollectiveCall call,
                           Grouping grouping, int channel, int slot) {
  ProgramCode::CollectiveSite site{std::move(call), channel, static_cast<int>(grouping), slot};
  Add(section, context, instr::Collective{AddToTable(code_.collectives, std::move(site))});
}

void Assembler::Compute(Section section, const instr::Context& context, std::string name,
                        const KernelCost& cost) {
  Add(section, context, instr::Compute{AddToTable(code_.kernels, {std::move(name), cost})});
}

void Assembler::Allocate(Section section, const instr::Context& context, Allocation allocation,
                         int buffer_name) {
  // Reports give the op's place in the program, and not a line of C++.
  allocation.where = {};
  Add(section, context,
      instr::Allocate{AddToTable(code_.allocations, std::move(allocation)), buffer_name});
}

void Assembler::Evaluate(Section section, const instr::Context& context,
                         ProgramCode::ValueStep step, int64_t work) {
  Add(section, context, instr::Evaluate{work, AddToTable(code_.value_steps, std::move(step))});
}

void Assembler::BeginRepeat(Section section, const instr::Context& context, int64_t turns) {
  Add(section, context, instr::Repeat{.turns = turns});
}

void Assembler::EndRepeat(Section section, const instr::Context& context) {
  Add(section, context, instr::EndRepeat{});
}

Assembler::Label Assembler::NewLabel() { return Label{AddToTable(labels_, {})}; }

void Assembler::Bind(Label label, Section section) {
  labels_[static_cast<int>(label)] = {section, static_cast<int>(InstructionsOf(section).size())};
}

void Assembler::Jump(Section section, const instr::Context& context, Label target) {
  Add(section, context, instr::Jump{static_cast<int>(target)});
}

void Assembler::Switch(Section section, const instr::Context& context, ProgramCode::SwitchSite site,
                       const std::vector<Label>& targets) {
  for (const Label target : targets) site.target_pcs.push_back(static_cast<int>(target));
  Add(section, context, instr::Switch{AddToTable(code_.switches, std::move(site))});
}

void Assembler::CloseGroup(Section section, bool goes_on) {
  std::vector<Instruction>& instructions = InstructionsOf(section);
  if (instructions.empty() || !instructions.back().joins_next) return;
  instructions.back().joins_next = false;
  instructions.back().goes_on = goes_on;
}

void Assembler::ReleaseSlots(Section section, const std::vector<int>& kept) {
  std::vector<bool> is_read_later(code_.slots);
  const auto is_last_read = [&](int slot) {
    if (slot == instr::kNoSlot || is_read_later[slot]) return false;
    is_read_later[slot] = true;
    return true;
  };
  for (const int slot : kept) is_last_read(slot);
  const std::vector<Instruction>& instructions = InstructionsOf(section);
  for (size_t pc = instructions.size(); pc > 0; --pc) {
    const Instruction& op = instructions[pc - 1];
    if (op.is<instr::Switch>()) is_last_read(code_.switches[op.as<instr::Switch>().site].slot);
    if (op.is<instr::Send>()) is_last_read(op.message().slot);
    if (!op.is<instr::Evaluate>()) continue;
    ProgramCode::ValueStep& step = code_.value_steps[op.as<instr::Evaluate>().value_step];
    std::ranges::copy_if(step.inputs, std::back_inserter(step.released), is_last_read);
  }
}

// Turns labels into pcs, and joins the two ends of each loop.
void Assembler::ResolveTargets(const std::vector<int>& section_starts) {
  const auto pc_of = [&](int label) {
    const Place& place = labels_[label];
    PODSIM_CHECK(place.offset >= 0);
    return section_starts[static_cast<int>(place.section)] + place.offset;
  };
  for (ProgramCode::SwitchSite& site : code_.switches) {
    for (int& target : site.target_pcs) target = pc_of(target);
  }
  std::vector<int> open_loops;
  for (int pc = 0; pc < std::ssize(code_.instructions); ++pc) {
    instr::Operation& operation = code_.instructions[pc].operation;
    if (auto* jump = std::get_if<instr::Jump>(&operation)) jump->target_pc = pc_of(jump->target_pc);
    if (std::holds_alternative<instr::Repeat>(operation)) open_loops.push_back(pc);
    if (auto* end = std::get_if<instr::EndRepeat>(&operation)) {
      PODSIM_CHECK(!open_loops.empty());
      end->begin_pc = open_loops.back();
      open_loops.pop_back();
      std::get<instr::Repeat>(code_.instructions[end->begin_pc].operation).end_pc = pc;
    }
  }
  PODSIM_CHECK(open_loops.empty());
}

std::shared_ptr<const ProgramCode> Assembler::Finish(
    int device_count, std::function<std::string(int)> describe_origin) && {
  std::vector<int> section_starts = {0};
  for (const std::vector<Instruction>& section : sections_)
    section_starts.push_back(section_starts.back() + static_cast<int>(section.size()));
  code_.instructions.reserve(section_starts.back());
  for (std::vector<Instruction>& section : sections_) {
    code_.instructions.insert(code_.instructions.end(), section.begin(), section.end());
    section = std::vector<Instruction>();
  }
  ResolveTargets(section_starts);

  code_.stretches.resize(device_count);
  for (const auto& [device, sections] : assignments_) {
    const auto& [first, last] = sections;
    code_.stretches.at(device) = {section_starts[static_cast<int>(first)],
                                  section_starts[static_cast<int>(last) + 1]};
  }
  code_.has_async_ops = std::ranges::any_of(
      code_.instructions, [](const Instruction& op) { return op.goes_on && !op.joins_next; });
  code_.describe_origin = std::move(describe_origin);
  return std::make_shared<const ProgramCode>(std::move(code_));
}

}  // namespace podsim
