#include "podsim/sim/kernels/primitives/folds.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/kernels/primitives/movement.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/model/dtype.h"

namespace podsim {
namespace {

Tensor ScalarAt(DType dtype, const std::byte* array, int64_t position) {
  const int64_t size = SizeOf(dtype);
  return WithBytes(Blank(dtype, {}), {array + (position * size), array + ((position + 1) * size)});
}

// `walk(accumulators)` adds the elements.
template <typename Walk>
Tensors Fold(const Tensors& operands, const Tensors& initial, const Shape& shape,
             const Combiner& combiner, const Walk& walk) {
  const bool has_values = AllHaveValues(operands) && AllHaveValues(initial);
  Tensors starts;
  for (size_t i = 0; i < operands.size(); ++i) {
    NeedShape(operands[i], operands[0].shape());
    NeedShape(initial[i], {});
    starts.push_back(has_values ? Broadcast(initial[i], shape, {})
                                : Blank(initial[i].dtype(), shape));
  }
  if (!has_values) return starts;
  Accumulators accumulators(starts, operands, combiner);
  walk(accumulators);
  return std::move(accumulators).Finish();
}

const Shape& CommonShape(const Tensors& operands, const Tensors& initial) {
  Need(!operands.empty() && operands.size() == initial.size(),
       "each operand needs an initial value");
  return operands[0].shape();
}

// The standard library's sorts may leave the array when the function is no strict weak order.
template <typename IsLess>
void MergeSort(std::vector<int64_t>& items, const IsLess& is_less) {
  const size_t count = items.size();
  std::vector<int64_t> merged(count);
  for (size_t run = 1; run < count; run *= 2) {
    for (size_t begin = 0; begin < count; begin += 2 * run) {
      const size_t middle = std::min(begin + run, count);
      const size_t end = std::min(middle + run, count);
      size_t left = begin;
      size_t right = middle;
      for (size_t to = begin; to < end; ++to) {
        const bool takes_right =
            left == middle || (right < end && is_less(items[right], items[left]));
        size_t& from = takes_right ? right : left;
        merged[to] = items[from];
        ++from;
      }
    }
    items.swap(merged);
  }
}

}  // namespace

Accumulators::Accumulators(const Tensors& initial, const Tensors& elements,
                           const Combiner& combiner)
    : initial_(initial),
      elements_(elements),
      combiner_(combiner),
      type_(IntegerType::Of(initial[0].dtype())) {
  const bool is_real = !IsComplex(initial[0].dtype()) && !IsComplex(elements[0].dtype());
  const ElementwiseOp* plain = initial.size() == 1 && is_real ? combiner.plain : nullptr;
  if (plain != nullptr && plain->real != nullptr && IsFloat(initial[0].dtype())) {
    reals_ = initial[0].ToDoubles();
    real_elements_ = elements[0].ToDoubles();
  } else if (plain != nullptr && plain->integer != nullptr) {
    integers_ = IntegersOf(initial[0]);
    integer_elements_ = IntegersOf(elements[0]);
  } else {
    for (const Tensor& array : initial)
      arrays_.emplace_back(array.bytes().begin(), array.bytes().end());
  }
}

void Accumulators::Add(int64_t target, int64_t source) {
  if (!reals_.empty()) {
    reals_[target] = combiner_.plain->real(reals_[target], real_elements_[source]);
    return;
  }
  if (!integers_.empty()) {
    integers_[target] =
        combiner_.plain->integer(integers_[target], integer_elements_[source], type_);
    // A pred must stay 0 or 1, or a long sum of them could wrap.
    if (type_.bits == 1 && integers_[target] != 0) integers_[target] = 1;
    return;
  }
  Tensors scalars;
  for (size_t i = 0; i < arrays_.size(); ++i)
    scalars.push_back(ScalarAt(initial_[i].dtype(), arrays_[i].data(), target));
  for (const Tensor& array : elements_)
    scalars.push_back(ScalarAt(array.dtype(), array.bytes().data(), source));
  const Tensors results = combiner_.apply(scalars);
  Need(results.size() == arrays_.size(), "the function gives ", results.size(), " results for ",
       arrays_.size(), " operands");
  for (size_t i = 0; i < arrays_.size(); ++i) {
    NeedShape(results[i], {});
    const Tensor result = Convert(results[i], initial_[i].dtype());
    CopyElement(result.bytes().data(), 0, arrays_[i].data(), target, result.byte_size());
  }
}

Tensors Accumulators::Finish() && {
  if (arrays_.empty())
    return {reals_.empty() ? WithIntegers(initial_[0], integers_) : WithReals(initial_[0], reals_)};
  Tensors results;
  for (size_t i = 0; i < arrays_.size(); ++i)
    results.push_back(WithBytes(initial_[i], std::move(arrays_[i])));
  return results;
}

// A reduced dimension has the stride 0 in the result, so all of its elements meet in one place.
Tensors Reduce(const Tensors& operands, const Tensors& initial, const Shape& dimensions,
               const Combiner& combiner) {
  const Shape& shape = CommonShape(operands, initial);
  NeedDimensions(dimensions, shape.size());
  const Shape kept = Others(dimensions, shape.size());
  const Shape kept_strides = StridesOf(Pick(shape, kept));
  Shape strides(shape.size());
  for (size_t i = 0; i < kept.size(); ++i) strides[kept[i]] = kept_strides[i];
  return Fold(operands, initial, Pick(shape, kept), combiner, [&](Accumulators& into) {
    ForEachOffset(shape, strides, 0,
                  [&](int64_t source, int64_t target) { into.Add(target, source); });
  });
}

Tensors ReduceWindow(const Tensors& operands, const Tensors& initial, const Window& window,
                     const Combiner& combiner) {
  const Shape& shape = CommonShape(operands, initial);
  return Fold(operands, initial, WindowedShape(shape, window), combiner, [&](Accumulators& into) {
    ForEachLanding(shape, window,
                   [&](int64_t target, int64_t, int64_t source) { into.Add(target, source); });
  });
}

// For each row along the dimension, it sorts the offsets of the elements, and then moves the
// elements of every operand into that order.
Tensors Sort(const Tensors& operands, int64_t dimension, const Combiner& is_less) {
  Shape rows = CommonShape(operands, operands);
  NeedDimensions({dimension}, rows.size());
  Tensors results;
  for (const Tensor& operand : operands) {
    NeedShape(operand, rows);
    results.push_back(Blank(operand.dtype(), rows));
  }
  if (!AllHaveValues(operands)) return results;
  if (Product(rows) == 0) return operands;
  std::vector<Bytes> sorted;
  for (const Tensor& result : results) sorted.push_back(RoomFor(result));
  const Shape strides = StridesOf(rows);
  const int64_t length = rows[dimension];
  rows[dimension] = 1;
  ForEachOffset(rows, strides, 0, [&](int64_t, int64_t base) {
    std::vector<int64_t> order;
    for (int64_t i = 0; i < length; ++i) order.push_back(base + (i * strides[dimension]));
    const std::vector<int64_t> places = order;
    MergeSort(order, [&](int64_t a, int64_t b) {
      Tensors scalars;
      for (const Tensor& operand : operands) {
        for (const int64_t at : {a, b})
          scalars.push_back(ScalarAt(operand.dtype(), operand.bytes().data(), at));
      }
      const Tensors verdict = is_less.apply(scalars);
      Need(verdict.size() == 1 && verdict[0].shape().empty(), "a comparison must give one scalar");
      return IntegersOf(verdict[0])[0] != 0;
    });
    for (size_t k = 0; k < operands.size(); ++k) {
      for (int64_t i = 0; i < length; ++i)
        CopyElement(operands[k].bytes().data(), order[i], sorted[k].data(), places[i],
                    SizeOf(operands[k].dtype()));
    }
  });
  for (size_t k = 0; k < results.size(); ++k)
    results[k] = WithBytes(results[k], std::move(sorted[k]));
  return results;
}

Tensors TopK(const Tensor& tensor, int64_t count, bool largest) {
  Shape shape = tensor.shape();
  Need(!shape.empty() && count >= 0 && count <= shape.back(), "the last dimension has fewer than ",
       count, " elements");
  const int64_t length = shape.back();
  shape.back() = count;
  const Tensor values = Blank(tensor.dtype(), shape);
  const Tensor positions = Blank(DType::kS32, shape);
  if (!tensor.has_values()) return {values, positions};
  const std::vector<int64_t> keys = OrderKeys(tensor);
  Bytes bytes = RoomFor(values);
  std::vector<int64_t> chosen;
  for (int64_t base = 0; base < std::ssize(keys); base += length) {
    std::vector<int> order = CountUp(length);
    std::stable_sort(order.begin(), order.end(), [&](int a, int b) {
      return largest ? keys[base + a] > keys[base + b] : keys[base + a] < keys[base + b];
    });
    for (int64_t i = 0; i < count; ++i) {
      CopyElement(tensor.bytes().data(), base + order[i], bytes.data(), std::ssize(chosen),
                  SizeOf(tensor.dtype()));
      chosen.push_back(order[i]);
    }
  }
  return {WithBytes(values, std::move(bytes)), WithIntegers(positions, chosen)};
}

}  // namespace podsim
