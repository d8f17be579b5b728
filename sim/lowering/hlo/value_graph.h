#pragma once

#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"

#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

// The ops that write and read each array of a Dataflow, within fusions too, and the ways in which
// loops and branches hand one array on as another. It is valid until nodes are added or removed.
class ValueGraph {
 public:
  using OpTest = absl::FunctionRef<bool(const FlowNode&)>;

  explicit ValueGraph(const Dataflow& flow);

  // Null for a parameter, and for what a loop or a branch hands on.
  const FlowNode* maker(int value) const { return entries_[value].maker; }
  const std::vector<const FlowNode*>& users(int value) const { return entries_[value].users; }
  const std::vector<int>& carried_from(int value) const { return entries_[value].carried_from; }
  const std::vector<int>& carried_to(int value) const { return entries_[value].carried_to; }
  // Of the module.
  bool is_result(int value) const { return entries_[value].is_result; }
  bool IsMadeBy(int value, std::string_view opcode) const {
    return maker(value) != nullptr && maker(value)->opcode == opcode;
  }

  // Goes back through loops that leave the value unchanged, and through the first operand of the
  // ops that pass.
  int Origin(int value, OpTest passes) const;
  // The value, and all that it comes from or goes into by way of loops, branches and the ops that
  // pass. Patterns are small, so a search that grows large gives up, and returns nothing.
  std::vector<int> Upstream(int value, OpTest passes) const;
  std::vector<int> Downstream(int value, OpTest passes) const;

 private:
  struct Entry {
    const FlowNode* maker = nullptr;
    std::vector<const FlowNode*> users;
    std::vector<int> carried_from;
    std::vector<int> carried_to;
    bool is_result = false;
  };

  void Add(const FlowNode& node);
  void Carry(const std::vector<int>& from, const std::vector<int>& to);

  std::vector<Entry> entries_;
};

}  // namespace podsim
