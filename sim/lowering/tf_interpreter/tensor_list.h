// What a variant tensor holds when it is a TensorList, or an Optional. The elements stay the
// trace's own tensors, so they take memory and cross links as any others do.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"

#include "podsim/sim/lowering/tf_interpreter/graph_trace.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

// A sparse array whose copies share what they have in common. Each turn of a loop makes a new
// list from the last, and must not copy it whole.
class ListElements {
 public:
  using Merge = absl::FunctionRef<GraphValue(const GraphValue&, const GraphValue&)>;

  // Null if it is not set.
  const GraphValue* Find(int64_t index) const;
  // Some element that is set, or null.
  const GraphValue* FindAny() const;
  // Null unsets the element.
  ListElements With(int64_t index, const GraphValue* value) const;
  // It has the elements of both, and merges those that both have.
  ListElements MergedWith(const ListElements& other, Merge merge) const;

 private:
  struct Node;
  std::shared_ptr<const Node> root_;
};

struct TensorList {
  DType dtype = DType::kUnknown;
  // Unset for an unknown rank. A size may be -1.
  std::optional<Shape> element_shape;
  int64_t size = 0;
  // For pushes. -1 is no limit.
  int64_t most_elements = -1;
  // One that is not set reads as zeros.
  ListElements elements;
};

}  // namespace podsim
