// Tensors in graphs and in files.
#pragma once

#include <cstdint>
#include <variant>

#include "absl/status/statusor.h"

#include "podsim/sim/model/tensor.h"

namespace podsim {

// A tensor as a file writes it. Its values are made only when a step needs them, so that a graph
// with a huge constant of zeros is cheap to place.
struct TensorLiteral {
  struct NoValues {};
  struct Iota {};
  struct Random {};
  struct Corners {};
  // The values are those of an array that the caller lends to the step.
  struct Lent {
    size_t number = 0;
  };
  // Fewer values than the shape holds: the last repeats, and none means zeros.
  struct Repeating {
    Bytes first;
  };
  // Every value, as the machine holds them.
  using All = Bytes;

  DType dtype = DType::kF32;
  Shape shape;
  // A status stands for values that were written but are not of the dtype.
  std::variant<NoValues, All, Repeating, Iota, Random, absl::Status, Corners, Lent> values;

  // What is wrong with the literal, found without making its values.
  absl::Status Validate() const;
  // Real memory that Materialize takes.
  int64_t ValueBytes() const;
  absl::StatusOr<Tensor> Materialize(uint64_t seed = 0) const;
};

}  // namespace podsim
