#include "podsim/sim/lowering/hlo/primitives.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/types/span.h"

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/hlo/syntax/scanner.h"
#include "podsim/sim/hlo/syntax/syntax.h"
#include "podsim/sim/kernels/primitives/complex_numbers.h"
#include "podsim/sim/kernels/primitives/contraction.h"
#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/kernels/primitives/gather_scatter.h"
#include "podsim/sim/kernels/primitives/movement.h"
#include "podsim/sim/kernels/primitives/window.h"
#include "podsim/sim/lowering/hlo/op_costs.h"
#include "podsim/sim/lowering/hlo/op_kinds.h"
#include "podsim/sim/lowering/hlo/products.h"
#include "podsim/sim/lowering/hlo/windows.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {
namespace {

// What a binder has to go by. The functions that it makes must not refer to this.
struct Op : NodeReader {
  Op(const Dataflow& dataflow, const FlowNode& own, const ScalarFunction& scalar)
      : NodeReader(dataflow, own), function(scalar) {}

  double Elements() const { return static_cast<double>(output().element_count()); }

  const ScalarFunction& function;
};

Tensors From(const Tensors& all, size_t first, size_t count = SIZE_MAX) {
  const absl::Span<const Tensor> part = absl::MakeConstSpan(all).subspan(first, count);
  return {part.begin(), part.end()};
}

// For a kernel with one result, and at least that many operands.
template <typename Function>
Primitive Single(const Op& op, size_t operands, Function function, double flops = 0) {
  op.Expect(op.node.outputs.size() == 1, "its type must be one array");
  op.Expect(operands <= op.node.inputs.size(), "it has too few operands");
  return {[function = std::move(function)](const Tensors& in) { return Tensors{function(in)}; },
          flops};
}

Primitive Free(Primitive primitive) {
  primitive.is_free = true;
  return primitive;
}

// Whether a bitcast gives the same elements as it would without tiles, whose order and padding
// could otherwise show through.
bool KeepsOrderThroughTiles(const HloArray& from, const HloArray& to) {
  if (from.tile.empty() && to.tile.empty()) return true;
  Shape before = Pick(from.dimensions, from.MemoryOrder());
  Shape after = Pick(to.dimensions, to.MemoryOrder());
  // Whole tiles may be regrouped, as long as the rows stay as they are.
  const auto has_whole_tiles = [&](const Shape& sizes) {
    return sizes.size() >= 2 && from.tile[0] > 0 && sizes[sizes.size() - 2] % from.tile[0] == 0;
  };
  const bool has_one_tiling = from.tile == to.tile && from.tile.size() == 2;
  const bool regroups_tiles = has_one_tiling && has_whole_tiles(before) && has_whole_tiles(after) &&
                              before.back() == after.back();
  if (regroups_tiles) return true;
  std::erase(before, 1);
  std::erase(after, 1);
  return before == after;
}

Primitive BindBitcast(const Op& op) {
  const HloArray& from = op.input(0);
  const HloArray& to = op.output();
  if (!KeepsOrderThroughTiles(from, to)) return Free({});
  const bool packs_otherwise = IsFourBits(from.dtype) != IsFourBits(to.dtype);
  if (!CanHoldValues(op.flow, op.node) || packs_otherwise) return Free({});
  // It names the same bytes anew, so both arrays are taken in their order in memory.
  const auto bitcast = [from_order = from.MemoryOrder(), order = to.MemoryOrder(),
                        &to](const Tensors& in) {
    const Tensor in_memory = Transpose(in[0], from_order);
    const Tensor renamed = Reinterpret(in_memory, to.dtype, Pick(to.dimensions, order));
    return Transpose(renamed, InverseOrder(order));
  };
  return Free(Single(op, 1, bitcast));
}

Primitive BindConstant(const Op& op) {
  const std::optional<Tensor> literal = op.Literal();
  return Free(literal ? Single(op, 0, [literal](const Tensors&) { return *literal; })
                      : Primitive());
}

Primitive BindId(const Op& op) {
  return Free(Single(op, 1,
                     [is_replica = op.node.opcode == "replica-id",
                      count = op.flow.devices.partitions](const Tensors& in) {
                       Tensor blank = Blank(DType::kU32, {});
                       if (!in[0].has_values()) return blank;
                       const int64_t position = IntegersOf(in[0])[0];
                       return WithIntegers(blank,
                                           {is_replica ? position / count : position % count});
                     }));
}

Comparison ReadDirection(const Op& op) {
  const std::string_view direction = op.Text("direction");
  if (direction == "EQ") return Comparison::kEq;
  if (direction == "NE") return Comparison::kNe;
  if (direction == "LT") return Comparison::kLt;
  if (direction == "LE") return Comparison::kLe;
  if (direction == "GT") return Comparison::kGt;
  if (direction == "GE") return Comparison::kGe;
  op.Fail(Unknown("direction", direction, {"EQ", "NE", "LT", "LE", "GT", "GE"}));
}

Primitive BindCompare(const Op& op) {
  const Comparison direction = ReadDirection(op);
  const bool is_total =
      op.node.hlo->Find("type") == "TOTALORDER" || op.node.hlo->Find("order") == "TOTAL";
  const auto compare = [=](const Tensors& in) {
    return Compare(in[0], in[1], direction, is_total);
  };
  return Single(op, 2, compare, op.Elements());
}

Primitive BindClamp(const Op& op) {
  return Single(
      op, 3,
      [](const Tensors& in) {
        const auto bound = [&](const Tensor& given) {
          return given.shape().empty() ? Broadcast(given, in[1].shape(), {}) : given;
        };
        return Elementwise("minimum",
                           {Elementwise("maximum", {in[1], bound(in[0])}), bound(in[2])});
      },
      op.Elements());
}

Primitive BindSlice(const Op& op) {
  HloScanner scanner = op.Scan("slice");
  scanner.Expect("{");
  std::vector<SliceRange> ranges;
  for (; scanner.Take("["); scanner.Take(",")) {
    SliceRange& range = ranges.emplace_back();
    range.start = scanner.Integer();
    scanner.Expect(":");
    range.limit = scanner.Integer();
    if (scanner.Take(":")) range.stride = scanner.Integer();
    scanner.Expect("]");
  }
  return Single(op, 1, [ranges](const Tensors& in) { return Slice(in[0], ranges); });
}

Primitive BindPad(const Op& op) {
  std::vector<Padding> paddings;
  if (!op.output().dimensions.empty()) {
    HloScanner scanner = op.Scan("padding");
    for (const Shape& numbers : ScanByDimension(scanner)) {
      if (numbers.size() < 2) op.Fail("a padding needs its two edges");
      paddings.push_back({numbers[0], numbers[1], numbers.size() > 2 ? numbers[2] : 0});
    }
  }
  return Single(op, 2, [paddings](const Tensors& in) { return Pad(in[0], in[1], paddings); });
}

DotDimensions ReadDotDimensions(const Op& op) {
  return {op.Integers("lhs_batch_dims"), op.Integers("rhs_batch_dims"),
          op.Integers("lhs_contracting_dims"), op.Integers("rhs_contracting_dims")};
}

// One whose group sizes differ along a batch has only its cost.
Primitive BindRaggedDot(const Op& op) {
  Primitive dot = CostOnly(op);
  const Shape ragged = op.Integers("lhs_ragged_dims");
  const Shape group = op.Integers("rhs_group_dims");
  if (ragged.size() != 1 || op.input(2).dimensions.size() != 1) return dot;
  const RaggedDotDimensions dimensions{ReadDotDimensions(op), ragged[0],
                                       group.empty() ? -1 : group[0]};
  dot.apply = [dimensions, dtype = op.output().dtype](const Tensors& in) {
    return Tensors{RaggedDot(in[0], in[1], in[2], dimensions, dtype)};
  };
  return dot;
}

Primitive BindFft(const Op& op) {
  const std::vector<std::string_view> names = {"FFT", "IFFT", "RFFT", "IRFFT"};
  const auto name = std::ranges::find(names, op.Text("fft_type"));
  if (name == names.end()) op.Fail(Unknown("fft_type", op.Text("fft_type"), names));
  op.Expect(op.node.inputs.size() == 1, "it takes one operand");
  Primitive fft = CostOnly(op);
  fft.apply = [type = static_cast<FftType>(name - names.begin()),
               lengths = op.Integers("fft_length"), dtype = op.output().dtype](const Tensors& in) {
    return Tensors{Fft(in[0], type, lengths, dtype)};
  };
  return fft;
}

Primitive BindDot(const Op& op) {
  const DotDimensions dimensions = ReadDotDimensions(op);
  Primitive dot = DotCost(op, {dimensions.lhs_contracting, dimensions.lhs_batch});
  dot.apply = [dimensions, dtype = op.output().dtype](const Tensors& in) {
    return Tensors{Dot(in[0], in[1], dimensions, dtype)};
  };
  return dot;
}

Primitive BindConvolution(const Op& op) {
  const ConvolutionSpec spec = ReadConvolution(op);
  Primitive convolution = ConvolutionCost(op, op.input(0), op.input(1), spec);
  convolution.apply = [spec, dtype = op.output().dtype](const Tensors& in) {
    return Tensors{Convolution(in[0], in[1], spec, dtype)};
  };
  return convolution;
}

Primitive BindGather(const Op& op) {
  const IndexDimensions dimensions{op.Integers("offset_dims"),
                                   op.Integers("collapsed_slice_dims"),
                                   op.Integers("start_index_map"),
                                   op.Integers("operand_batching_dims"),
                                   op.Integers("start_indices_batching_dims"),
                                   op.Integer("index_vector_dim")};
  return Single(op, 2, [dimensions, sizes = op.Integers("slice_sizes")](const Tensors& in) {
    return Gather(in[0], in[1], dimensions, sizes);
  });
}

// For an op that calls its `to_apply` that many times.
template <typename Function>
Primitive Folding(const Op& op, double calls, Function function) {
  op.Text("to_apply");  // Fails if it is missing.
  Primitive primitive{.flops = calls * op.function.flops};
  if (!op.function.combiner.apply) return primitive;
  primitive.apply = [function = std::move(function), combiner = op.function.combiner](
                        const Tensors& in) { return function(in, combiner); };
  return primitive;
}

Primitive BindScatter(const Op& op) {
  const IndexDimensions dimensions{op.Integers("update_window_dims"),
                                   op.Integers("inserted_window_dims"),
                                   op.Integers("scatter_dims_to_operand_dims"),
                                   op.Integers("input_batching_dims"),
                                   op.Integers("scatter_indices_batching_dims"),
                                   op.Integer("index_vector_dim")};
  const size_t count = op.node.inputs.size() / 2;
  return Folding(op, static_cast<double>(op.input(count + 1).element_count()),
                 [=](const Tensors& in, const Combiner& combiner) {
                   return Scatter(From(in, 0, count), in[count], From(in, count + 1), dimensions,
                                  combiner);
                 });
}

Primitive BindReduce(const Op& op) {
  const double calls =
      std::max(0.0, static_cast<double>(op.input(0).element_count()) - op.Elements());
  return Folding(
      op, calls,
      [dimensions = op.Integers("dimensions")](const Tensors& in, const Combiner& combiner) {
        return Reduce(From(in, 0, in.size() / 2), From(in, in.size() / 2), dimensions, combiner);
      });
}

Primitive BindReduceWindow(const Op& op) {
  const Window window = ReadWindow(op);
  double taps = 1;
  for (const WindowDimension& dimension : window) taps *= static_cast<double>(dimension.size);
  return Folding(op, op.Elements() * std::max(0.0, taps - 1),
                 [window](const Tensors& in, const Combiner& combiner) {
                   return ReduceWindow(From(in, 0, in.size() / 2), From(in, in.size() / 2), window,
                                       combiner);
                 });
}

Primitive BindSort(const Op& op) {
  const int64_t dimension = op.Dimension();
  op.ExpectDimensions({dimension}, op.output().dimensions.size());
  const auto passes = std::bit_width(static_cast<uint64_t>(op.output().dimensions[dimension]));
  return Folding(
      op, op.Elements() * static_cast<double>(passes),
      [=](const Tensors& in, const Combiner& is_less) { return Sort(in, dimension, is_less); });
}

Primitive BindTopK(const Op& op) {
  const Shape& shape = op.output().dimensions;
  return {
      [count = shape.empty() ? 0 : shape.back(), largest = op.node.hlo->Find("largest") != "false"](
          const Tensors& in) { return TopK(in[0], count, largest); },
      static_cast<double>(op.input(0).element_count())};
}

Primitive BindIota(const Op& op) {
  const int64_t dimension = op.Integer("iota_dimension");
  op.ExpectDimensions({dimension}, op.output().dimensions.size());
  return Single(op, 0, [&type = op.output(), dimension](const Tensors&) {
    return Iota(type.dtype, type.dimensions, dimension);
  });
}

using In = const Tensors&;

Primitive BindElementwise(const Op& op, const ElementwiseOp& kernel) {
  Primitive primitive = Single(
      op, kernel.arity,
      [&kernel, &type = op.output()](In in) { return Elementwise(kernel, in, type.dtype); },
      kernel.is_transcendental ? 0 : op.Elements());
  if (IsComplex(op.input(0).dtype) && !HasComplexKernel(kernel.name)) primitive.apply = nullptr;
  return primitive;
}

Primitive BindComplexPart(const Op& op) {
  const std::string_view opcode = op.node.opcode;
  return Single(op, opcode == "complex" ? 2 : 1, [opcode, &type = op.output()](In in) {
    return ComplexElementwise(opcode, in, type.dtype);
  });
}

Primitive BindConvert(const Op& op) {
  return Single(
      op, 1, [&type = op.output()](In in) { return Convert(in[0], type.dtype); }, op.Elements());
}

Primitive BindBitcastConvert(const Op& op) {
  if (!CanHoldValues(op.flow, op.node)) return CostOnly(op);
  return Single(op, 1, [&type = op.output()](In in) {
    return BitcastConvert(in[0], type.dtype, type.dimensions);
  });
}

Primitive BindReducePrecision(const Op& op) {
  const int64_t exponent = op.Integer("exponent_bits");
  const int64_t mantissa = op.Integer("mantissa_bits");
  return Single(
      op, 1, [=](In in) { return ReducePrecision(in[0], exponent, mantissa); }, op.Elements());
}

Primitive BindSelect(const Op& op) {
  return Single(op, 3, [](In in) { return Select(in[0], in[1], in[2]); }, op.Elements());
}

Primitive BindReshape(const Op& op) {
  return Single(op, 1, [&type = op.output()](In in) { return Reshape(in[0], type.dimensions); });
}

Primitive BindDynamicSlice(const Op& op) {
  return Single(op, 1, [sizes = op.Integers("dynamic_slice_sizes")](In in) {
    return DynamicSlice(in[0], From(in, 1), sizes);
  });
}

Primitive BindDynamicUpdateSlice(const Op& op) {
  return Single(op, 2, [](In in) { return DynamicUpdateSlice(in[0], in[1], From(in, 2)); });
}

Primitive BindConcatenate(const Op& op) {
  return Single(op, 1, [along = op.Dimension()](In in) { return Concatenate(in, along); });
}

Primitive BindBroadcast(const Op& op) {
  return Single(op, 1, [&type = op.output(), along = op.Integers("dimensions")](In in) {
    return Broadcast(in[0], type.dimensions, along);
  });
}

Primitive BindTranspose(const Op& op) {
  return Single(op, 1,
                [order = op.Integers("dimensions")](In in) { return Transpose(in[0], order); });
}

Primitive BindReverse(const Op& op) {
  return Single(op, 1,
                [along = op.Integers("dimensions")](In in) { return Reverse(in[0], along); });
}

Primitive BindCopy(const Op& op) {
  op.Expect(op.node.inputs.size() >= op.node.outputs.size(), "it has too few operands");
  return {[](In in) { return in; }};
}

constexpr auto kBinders = std::to_array<std::pair<std::string_view, Primitive (*)(const Op&)>>({
    {"bitcast", BindBitcast},
    {"bitcast-convert", BindBitcastConvert},
    {"broadcast", BindBroadcast},
    {"clamp", BindClamp},
    {"compare", BindCompare},
    {"complex", BindComplexPart},
    {"concatenate", BindConcatenate},
    {"constant", BindConstant},
    {"convert", BindConvert},
    {"convolution", BindConvolution},
    {"copy", BindCopy},
    {"dot", BindDot},
    {"dynamic-slice", BindDynamicSlice},
    {"dynamic-update-slice", BindDynamicUpdateSlice},
    {"fft", BindFft},
    {"gather", BindGather},
    {"imag", BindComplexPart},
    {"iota", BindIota},
    {"pad", BindPad},
    {"partition-id", BindId},
    {"ragged-dot", BindRaggedDot},
    {"real", BindComplexPart},
    {"reduce", BindReduce},
    {"reduce-precision", BindReducePrecision},
    {"reduce-window", BindReduceWindow},
    {"replica-id", BindId},
    {"reshape", BindReshape},
    {"reverse", BindReverse},
    {"scatter", BindScatter},
    {"select", BindSelect},
    {"slice", BindSlice},
    {"sort", BindSort},
    {"topk", BindTopK},
    {"transpose", BindTranspose},
});

Primitive Bind(const Op& op) {
  for (const auto& [opcode, bind] : kBinders) {
    if (opcode == op.node.opcode) return bind(op);
  }
  if (const ElementwiseOp* kernel = FindElementwise(op.node.opcode))
    return BindElementwise(op, *kernel);
  const std::string_view target = op.node.hlo->target();
  if (target == "TopK" && op.node.inputs.size() == 1) return BindTopK(op);
  if (target == "AssumeGatherIndicesInBound") return Free({[](In in) { return in; }});
  return CostOnly(op);
}

// A TPU's fusions mix precisions without saying so, and a result always has its own type.
ValueFunction Converting(const Dataflow& flow, const FlowNode& node, ValueFunction function) {
  std::vector<DType> dtypes;
  for (const int output : node.outputs) dtypes.push_back(flow.type(output).dtype);
  return [function = std::move(function), dtypes](const Tensors& in) {
    Tensors results = function(in);
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].dtype() != dtypes[i]) results[i] = Convert(results[i], dtypes[i]);
    }
    return results;
  };
}

template <typename Test>
bool AllArrays(const Dataflow& flow, const FlowNode& node, const Test& test) {
  const auto passes = [&](int value) { return test(flow.type(value)); };
  return std::all_of(node.inputs.begin(), node.inputs.end(), passes) &&
         std::all_of(node.outputs.begin(), node.outputs.end(), passes);
}

}  // namespace

std::vector<std::string_view> OpcodesWithKernels() {
  std::vector<std::string_view> opcodes;
  for (const auto& [opcode, bind] : kBinders) opcodes.push_back(opcode);
  for (const ElementwiseOp& op : ElementwiseOps()) opcodes.push_back(op.name);
  return opcodes;
}

Tensors BlanksOf(const Dataflow& flow, const std::vector<int>& values) {
  Tensors blanks;
  blanks.reserve(values.size());
  for (const int value : values)
    blanks.push_back(Blank(flow.type(value).dtype, flow.type(value).dimensions));
  return blanks;
}

bool CanHoldValues(const Dataflow& flow, const FlowNode& node) {
  return AllArrays(flow, node, [](const HloArray& array) {
    return HasValues(array.dtype) && !array.is_dynamic;
  });
}

void CheckShapes(const NodeReader& op, const ValueFunction& function) {
  const FlowNode& node = op.node;
  if (!AllArrays(op.flow, node, [](const HloArray& array) { return !array.is_dynamic; })) return;
  const Tensors results = op.Call([&] { return function(BlanksOf(op.flow, node.inputs)); });
  op.Expect(results.size() == node.outputs.size(), "it gives ", results.size(),
            " arrays, and its type has ", node.outputs.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const HloArray& type = op.flow.type(node.outputs[i]);
    if (results[i].shape() == type.dimensions) continue;
    op.Fail(Cat("its operands give the shape ", Bracketed(results[i].shape()), ", and its type is ",
                type.ToString()));
  }
}

Primitive BindPrimitive(const Dataflow& flow, const FlowNode& node,
                        const ScalarFunction& function) {
  const Op op(flow, node, function);
  Primitive primitive = Bind(op);
  if (!primitive.apply) return primitive;

  // These have no operands to be shape-only, so running them would make all their values.
  const bool is_source = node.opcode == "iota" || node.opcode == "constant";
  if (is_source) {
    op.Expect(node.outputs.size() == 1, "its type must be one array");
  } else {
    CheckShapes(op, primitive.apply);
  }
  if (CanHoldValues(flow, node)) {
    primitive.apply = Converting(flow, node, std::move(primitive.apply));
  } else {
    primitive.apply = nullptr;
  }
  return primitive;
}

}  // namespace podsim
