// An op with its type attrs decided: the dtypes of one node's inputs and outputs.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/model/graph.h"
#include "podsim/sim/model/op_table.h"

namespace podsim {

struct TensorType {
  // Unknown for the output of an op without a signature. It agrees with anything.
  DType dtype = DType::kUnknown;
  bool is_ref = false;
};

struct Signature {
  std::shared_ptr<const OpDef> op;
  // What the op takes, which may be a plain value where it is given a ref.
  std::vector<TensorType> inputs;
  std::vector<TensorType> outputs;
  // For each of the op's attrs, the known dtypes that it holds.
  std::vector<DTypeSet> attr_dtypes;

  // The priority of the kernel that runs this on `device_type`, if there is one.
  std::optional<int> KernelPriority(std::string_view device_type) const;
};

// Decides the attrs that `node` leaves out, and checks its inputs against the op. `implied` is the
// dtype of its value or of the variable that it takes, if known. A refusal continues a sentence
// whose subject is the node.
absl::StatusOr<Signature> InferSignature(std::shared_ptr<const OpDef> op, const Graph& graph,
                                         int node, absl::Span<const TensorType> inputs,
                                         DType implied);

}  // namespace podsim
