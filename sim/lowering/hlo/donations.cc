#include "podsim/sim/lowering/hlo/donations.h"

#include <vector>

#include "podsim/sim/hlo/syntax/attributes.h"

namespace podsim {
namespace {

// Reads an index such as {1, 0}, and returns how many of the type's arrays come before it.
int ScanLeaf(HloScanner& in, const HloType* type) {
  int first = 0;
  in.Expect("{");
  for (const int64_t index : in.IntegersUntil("}")) {
    if (index < 0 || index >= std::ssize(type->elements))
      in.Fail("input_output_alias names an element that is not there");
    type = &type->elements[index];
    first += type->first_leaf;
  }
  if (type->is_tuple) in.Fail("input_output_alias names a tuple");
  return first;
}

}  // namespace

std::map<int, int> ReadDonations(const Dataflow& flow) {
  const HloSyntax& module = *flow.module;
  std::map<int, int> donations;
  if (!module.header.Find("input_output_alias")) return donations;
  std::vector<int> first_leaves = {0};
  for (const HloInstruction* op : flow.parameter_ops)
    first_leaves.push_back(first_leaves.back() + op->type.leaf_count);

  HloScanner in = HloAttributes(module, module.header).Scan("input_output_alias");
  for (in.Expect("{"); !in.Take("}"); in.Take(",")) {
    const int result = ScanLeaf(in, &module.entry().instructions[module.entry().root].type);
    in.Expect(":");
    in.Expect("(");
    const int64_t number = in.Integer();
    if (number < 0 || number >= std::ssize(flow.parameter_ops))
      in.Fail("input_output_alias names a parameter that is not there");
    in.Expect(",");
    const int leaf = ScanLeaf(in, &flow.parameter_ops[number]->type);
    donations[result] = flow.parameters[first_leaves[number] + leaf];
    if (in.Take(",")) in.Word();
    in.Expect(")");
  }
  return donations;
}

}  // namespace podsim
