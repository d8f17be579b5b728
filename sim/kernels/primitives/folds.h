// Kernels that combine or order elements with a function of scalars.

#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/kernels/primitives/window.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

struct Combiner {
  // Set where the function is this one op, and the order of operands does not matter to it.
  const ElementwiseOp* plain = nullptr;
  // Takes the accumulators and then the elements. For a sort: two elements of each operand.
  std::function<Tensors(const Tensors&)> apply;
};

// Arrays into which elements of others are combined, one at a time. A plain op on floats works in
// doubles, and is rounded once.
class Accumulators {
 public:
  // The arguments have values, and must outlive this.
  Accumulators(const Tensors& initial, const Tensors& elements, const Combiner& combiner);
  void Add(int64_t target, int64_t source);
  Tensors Finish() &&;

 private:
  const Tensors& initial_;
  const Tensors& elements_;
  const Combiner& combiner_;
  IntegerType type_;
  // One of these holds the arrays, and the one beside it the elements.
  std::vector<double> reals_;
  std::vector<double> real_elements_;
  std::vector<int64_t> integers_;
  std::vector<int64_t> integer_elements_;
  std::vector<Bytes> arrays_;
};

// Elements are taken in row-major order.
Tensors Reduce(const Tensors& operands, const Tensors& initial, const Shape& dimensions,
               const Combiner& combiner);
Tensors ReduceWindow(const Tensors& operands, const Tensors& initial, const Window& window,
                     const Combiner& combiner);
// Stable, and defined for any function, be it an order or not.
Tensors Sort(const Tensors& operands, int64_t dimension, const Combiner& is_less);
// Along the last dimension, in the total order: the values, and their s32 positions.
Tensors TopK(const Tensor& tensor, int64_t count, bool largest);

}  // namespace podsim
