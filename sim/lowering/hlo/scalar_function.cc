#include "podsim/sim/lowering/hlo/scalar_function.h"

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>

#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/lowering/hlo/primitives.h"

namespace podsim {
namespace {

// The kernel, if the function is one commutative op on its two parameters.
const ElementwiseOp* PlainKernelOf(const FlowRegion& region, int parameters) {
  constexpr auto kCommutative = std::to_array<std::string_view>(
      {"add", "multiply", "maximum", "minimum", "and", "or", "xor"});
  if (region.nodes.size() != 1 || parameters != 2) return nullptr;
  const FlowNode& node = region.nodes[0];
  if (region.results != node.outputs || std::ranges::count(kCommutative, node.opcode) == 0)
    return nullptr;
  return node.inputs[0] != node.inputs[1] ? FindElementwise(node.opcode) : nullptr;
}

}  // namespace

ScalarFunction MakeScalarFunction(const Dataflow& flow, FlowRegion region, int first,
                                  int parameters) {
  ScalarFunction function{.flops = 0};
  bool has_values = true;
  std::vector<bool> is_written(flow.values.size() - first);
  std::fill_n(is_written.begin(), parameters, true);
  const auto can_read = [&](int value) { return value >= first && is_written[value - first]; };
  for (const FlowNode& node : region.nodes) {
    function.flops += node.primitive.flops;
    has_values &=
        node.primitive.apply && std::all_of(node.inputs.begin(), node.inputs.end(), can_read);
    for (const int output : node.outputs) is_written[output - first] = true;
  }
  if (!has_values || !std::all_of(region.results.begin(), region.results.end(), can_read))
    return function;
  function.combiner.plain = PlainKernelOf(region, parameters);
  Tensors blanks;
  for (int i = 0; i < parameters; ++i) blanks.push_back(BlanksOf(flow, {first + i})[0]);
  function.combiner.apply = [body = std::make_shared<const FlowRegion>(std::move(region)), blanks,
                             first, count = is_written.size()](const Tensors& in) {
    Need(in.size() == blanks.size(), "the function takes ", blanks.size(), " scalars, and gets ",
         in.size());
    Tensors values(count);
    for (size_t i = 0; i < in.size(); ++i) {
      NeedShape(blanks[i], {});
      values[i] = Convert(in[i], blanks[i].dtype());
    }
    const auto read = [&](const std::vector<int>& numbers) {
      Tensors some;
      some.reserve(numbers.size());
      for (const int number : numbers) some.push_back(values[number - first]);
      return some;
    };
    for (const FlowNode& node : body->nodes) {
      Tensors results = node.primitive.apply(read(node.inputs));
      for (size_t i = 0; i < results.size(); ++i)
        values[node.outputs[i] - first] = std::move(results[i]);
    }
    return read(body->results);
  };
  return function;
}

}  // namespace podsim
