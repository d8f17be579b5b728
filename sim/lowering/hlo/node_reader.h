#pragma once

#include <string>
#include <utility>

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/hlo/syntax/attributes.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

// A node with its attributes and types. Whatever is wrong with it is BadInput, at its line.
struct NodeReader : HloAttributes {
  NodeReader(const Dataflow& dataflow, const FlowNode& own)
      : HloAttributes(*dataflow.module, *own.hlo), flow(dataflow), node(own) {}

  template <typename... Pieces>
  void Expect(bool condition, const Pieces&... problem) const {
    if (!condition) Fail(Cat(problem...));
  }

  // What the kernels give. Operands that they refuse make the instruction malformed.
  template <typename Kernel>
  auto Call(const Kernel& kernel) const {
    auto result = CallKernel(kernel);
    if (!result.ok()) Fail(std::string(result.status().message()));
    return *std::move(result);
  }

  // Each is below `rank`, and none comes twice.
  void ExpectDimensions(const Shape& dimensions, size_t rank) const {
    const absl::Status status = CheckWithKernel([&] { NeedDimensions(dimensions, rank); });
    if (!status.ok()) Fail(std::string(status.message()));
  }

  const HloArray& input(size_t i) const {
    Expect(i < node.inputs.size(), "it has too few operands");
    return flow.type(node.inputs[i]);
  }

  const HloArray& output() const {
    Expect(!node.outputs.empty(), "it has no result");
    return flow.type(node.outputs[0]);
  }

  const Dataflow& flow;
  const FlowNode& node;
};

}  // namespace podsim
