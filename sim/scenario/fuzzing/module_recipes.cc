// Recipes for HLO's opcodes. A `bitcast` has none, since XLA takes it only from its own passes.
#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/scenario/fuzzing/module_case.h"

namespace podsim {
namespace {
namespace module_recipes {

using enum DType;
using enum Values;
using DTypes = std::vector<DType>;

DTypes operator|(DTypes first, const DTypes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

DTypes Floats() { return {kF32, kBf16, kF16, kF64}; }
DTypes Float8s() { return {kF8e4m3fn, kF8e5m2, kF8e4m3fnuz, kF8e4m3b11fnuz, kF8e5m2fnuz}; }
DTypes Signed() { return {kS32, kS8, kS16, kS64, kS4}; }
DTypes Integers() { return Signed() | DTypes{kU32, kU8, kU16, kU64, kU4}; }
DTypes Complexes() { return {kC64, kC128}; }
DTypes Reals() { return Floats() | Integers() | Float8s(); }
// Those in which a few small numbers add up exactly.
DTypes Summable() { return {kF32, kS32, kF64, kS64, kU8, kC64}; }

DType Among(ModuleCase& c, const DTypes& dtypes) { return c.draft().PickDType(dtypes); }
DType AnyDType(ModuleCase& c) { return Among(c, Reals() | Complexes() | DTypes{kPred}); }

ModuleArray Risky(ModuleCase& c, DType dtype, const Shape& shape, Values risky = kCorners) {
  return c.Parameter(dtype, shape, c.draft().Perhaps(risky));
}

ModuleArray Moved(ModuleCase& c, int least_rank = 0) {
  const DType dtype = AnyDType(c);
  return Risky(c, dtype, c.draft().AnyShape(least_rank, 3));
}

Shape Permutation(ModuleCase& c, int64_t count) {
  const std::vector<int> order = c.draft().Shuffled(CountUp(count));
  return {order.begin(), order.end()};
}

Shape Picked(const Shape& sizes, const Shape& dimensions) {
  Shape picked;
  for (const int64_t dimension : dimensions) picked.push_back(sizes[dimension]);
  return picked;
}

bool IsAmong(const ModuleCase& c, std::string_view opcodes) {
  return std::ranges::count(Split(opcodes, ' '), c.opcode()) > 0;
}

// Libraries differ on complex numbers that are not finite, and at a function's poles and cuts.
void Elementwise(ModuleCase& c, const DTypes& dtypes, Values risky) {
  const DType dtype = Among(c, dtypes);
  const Shape shape = c.draft().AnyShape(0, 2);
  const bool is_binary = IsAmong(c,
                                 "add subtract multiply divide remainder maximum minimum power "
                                 "atan2 and or xor complex") ||
                         c.opcode().starts_with("shift");
  std::vector<ModuleArray> operands(is_binary ? 2 : 1);
  for (ModuleArray& operand : operands)
    operand = IsComplex(dtype) ? c.Parameter(dtype, shape, kRough) : Risky(c, dtype, shape, risky);
  DType result = IsAmong(c, "abs real imag") ? RealTypeOf(dtype) : dtype;
  if (c.opcode() == "is-finite") result = kPred;
  if (c.opcode() == "complex") result = dtype == kF32 ? kC64 : kC128;
  c.Emit(result, shape, operands);
}

void Arithmetic(ModuleCase& c) { Elementwise(c, Reals() | Complexes(), kCorners); }
void OfReals(ModuleCase& c) { Elementwise(c, Reals(), kCorners); }
void OfSigned(ModuleCase& c) { Elementwise(c, Floats() | Signed() | Complexes(), kCorners); }
void Rounding(ModuleCase& c) { Elementwise(c, Floats() | Float8s(), kCorners); }
void Logic(ModuleCase& c) { Elementwise(c, Integers() | DTypes{kPred}, kCorners); }
void OfBits(ModuleCase& c) {
  DTypes dtypes = Integers();
  // XLA's CPU compiler widens it first, and then counts the copies of its sign too.
  if (c.opcode() == "popcnt") std::erase(dtypes, kS4);
  Elementwise(c, dtypes, kCorners);
}
void RealFunction(ModuleCase& c) { Elementwise(c, Floats(), kSpecial); }
void Function(ModuleCase& c) { Elementwise(c, Floats() | Complexes(), kSpecial); }
void Power(ModuleCase& c) { Elementwise(c, Floats() | Complexes() | DTypes{kS32, kU8}, kExact); }
void Part(ModuleCase& c) {
  Elementwise(c, c.opcode() == "complex" ? DTypes{kF32, kF64} : Complexes(), kCorners);
}

void Compare(ModuleCase& c) {
  const ModuleArray a = Moved(c);
  const ModuleArray b = Risky(c, a.dtype, a.shape);
  const char* direction = IsComplex(a.dtype) ? c.draft().Pick({"EQ", "NE"})
                                             : c.draft().Pick({"EQ", "NE", "LT", "LE", "GT", "GE"});
  const bool is_total = HoldsFloats(a.dtype) && !IsComplex(a.dtype) && c.draft().Chance(30);
  c.Emit(kPred, a.shape, {a, b}, Cat("direction=", direction, is_total ? ", type=TOTALORDER" : ""));
}

void Choose(ModuleCase& c) {
  const bool selects = c.opcode() == "select";
  const DType dtype = selects ? AnyDType(c) : Among(c, Reals());
  const Shape shape = c.draft().AnyShape(0, 2);
  c.Emit(
      dtype, shape,
      {Risky(c, selects ? kPred : dtype, shape), Risky(c, dtype, shape), Risky(c, dtype, shape)});
}

void Convert(ModuleCase& c) {
  const ModuleArray x = Moved(c);
  c.Emit(IsComplex(x.dtype) ? Among(c, Complexes()) : AnyDType(c), x.shape, {x});
}

// The bits of a NaN are not compared, so it starts from none.
void BitcastConvert(ModuleCase& c) {
  const DType from = Among(c, Reals());
  const DType to = Among(c, Integers());
  const auto bits = [](DType dtype) { return IsFourBits(dtype) ? 4 : 8 * SizeOf(dtype); };
  const Shape shape = c.draft().Sizes(c.draft().Below(3));
  const ModuleArray x = c.Parameter(
      from, bits(from) < bits(to) ? shape + Shape{bits(to) / bits(from)} : shape, kRough);
  c.Emit(to, bits(from) > bits(to) ? shape + Shape{bits(from) / bits(to)} : shape, {x});
}

void ReducePrecision(ModuleCase& c) {
  const DType dtype = Among(c, Floats());
  const ModuleArray x = c.Parameter(dtype, c.draft().AnyShape(1, 2),
                                    c.draft().Has("corner values") ? kCorners : kRough);
  const int exponent = c.draft().Between(2, 11);
  c.Emit(dtype, x.shape, {x},
         Cat("exponent_bits=", exponent, ", mantissa_bits=", c.draft().Below(12)));
}

// A module needs a parameter for podsim to compute its values.
void Source(ModuleCase& c) {
  if (c.opcode() == "replica-id") c.UseReplicas();
  c.Parameter(kS32, {});
  if (c.opcode().ends_with("-id")) return c.Emit(kU32, {}, {});
  const DType dtype = Among(c, Reals() | Complexes());
  if (c.opcode() == "constant") {
    const int first = c.draft().Below(8);
    const std::string literal =
        IsComplex(dtype) ? Cat("{(", first, ", -2), (0, 1.5)}") : Cat("{", first, ", 3}");
    return c.Emit(dtype, {2}, {{.name = literal}});
  }
  const Shape shape = c.draft().Sizes(c.draft().Between(1, 3));
  c.Emit(dtype, shape, {}, Cat("iota_dimension=", c.draft().Below(std::ssize(shape))));
}

void Rearrange(ModuleCase& c) {
  const ModuleArray x = Moved(c);
  Shape order = Permutation(c, x.rank());
  if (c.opcode() == "copy") return c.Emit(x.dtype, x.shape, {x});
  if (c.opcode() == "transpose")
    return c.Emit(x.dtype, Picked(x.shape, order), {x}, Cat("dimensions=", InBraces(order)));
  if (c.opcode() == "reshape") {
    const int64_t elements = Product(x.shape);
    return c.Emit(x.dtype, elements == 0 ? Shape{0} : c.draft().Factors(elements, 2), {x});
  }
  order.resize(c.draft().Below(x.rank() + 1));
  c.Emit(x.dtype, x.shape, {x}, Cat("dimensions=", InBraces(order)));
}

void Broadcast(ModuleCase& c) {
  const Shape shape = c.draft().AnyShape(0, 3);
  Shape kept = Permutation(c, std::ssize(shape));
  kept.resize(c.draft().Below(std::ssize(shape) + 1));
  std::ranges::sort(kept);
  const ModuleArray x = Risky(c, AnyDType(c), Picked(shape, kept));
  c.Emit(x.dtype, shape, {x}, Cat("dimensions=", InBraces(kept)));
}

void Concatenate(ModuleCase& c) {
  std::vector<ModuleArray> pieces = {Moved(c, 1)};
  Shape whole = pieces[0].shape;
  const int axis = c.draft().Below(std::ssize(whole));
  for (int left = c.draft().Below(3); left > 0; --left) {
    Shape shape = whole;
    shape[axis] = c.draft().Below(4);
    whole[axis] += shape[axis];
    pieces.push_back(Risky(c, pieces[0].dtype, shape));
  }
  c.Emit(pieces[0].dtype, whole, pieces, Cat("dimensions={", axis, "}"));
}

void Slice(ModuleCase& c) {
  const ModuleArray x = Moved(c, 1);
  Shape shape;
  std::vector<std::string> ranges;
  for (const int64_t size : x.shape) {
    const int64_t start = c.draft().Below(size + 1);
    const int64_t limit = size - c.draft().Below(size - start + 1);
    const int64_t stride = c.draft().Between(1, 3);
    shape.push_back(CeilDivide(limit - start, stride));
    ranges.push_back(Cat("[", start, ":", limit, ":", stride, "]"));
  }
  c.Emit(x.dtype, shape, {x}, Cat("slice={", Join(ranges), "}"));
}

// The starts may lie outside, and are then clamped.
void DynamicSlice(ModuleCase& c) {
  std::vector<ModuleArray> operands = {Moved(c, 1)};
  const ModuleArray x = operands[0];
  Shape box;
  for (const int64_t size : x.shape) box.push_back(size - c.draft().Below(size));
  const bool updates = c.opcode() == "dynamic-update-slice";
  if (updates) operands.push_back(Risky(c, x.dtype, box));
  const DType index_type = Among(c, {kS32, kU32, kS64, kU8});
  for (int axis = 0; axis < x.rank(); ++axis) operands.push_back(Risky(c, index_type, {}));
  c.Emit(x.dtype, updates ? x.shape : box, operands,
         updates ? "" : Cat("dynamic_slice_sizes=", InBraces(box)));
}

void Pad(ModuleCase& c) {
  const ModuleArray x = Moved(c, 1);
  Shape shape;
  std::vector<std::string> paddings;
  for (const int64_t size : x.shape) {
    const int64_t interior = c.draft().Below(3);
    const int64_t spread = size + (std::max<int64_t>(size - 1, 0) * interior);
    const int64_t low = std::max<int64_t>(c.draft().Between(-2, 2), -spread);
    const int64_t high =
        std::max<int64_t>(c.draft().Between(-2, 2), -std::min(spread, spread + low));
    shape.push_back(low + spread + high);
    paddings.push_back(Cat(low, "_", high, "_", interior));
  }
  c.Emit(x.dtype, shape, {x, Risky(c, x.dtype, {})}, Cat("padding=", Join(paddings, "x")));
}

// Each operand has a batch, a free and a contracted dimension, in any order.
void Dot(ModuleCase& c) {
  const DType dtype = Among(c, Summable() | DTypes{kBf16, kS8, kS4, kF8e4m3fn, kF8e5m2});
  const bool widens = SizeOf(dtype) <= 2 && dtype != kU8;
  const Shape sizes = c.draft().AnyShape(4, 4);
  std::vector<ModuleArray> operands;
  std::string attributes;
  for (const std::string_view side : {"lhs", "rhs"}) {
    const Shape places = Permutation(c, 3);
    Shape shape(3);
    shape[places[0]] = sizes[0];
    shape[places[1]] = sizes[1 + operands.size()];
    shape[places[2]] = sizes[3];
    operands.push_back(c.Parameter(dtype, shape));
    Append(attributes, attributes.empty() ? "" : ", ", side, "_batch_dims={", places[0], "}, ",
           side, "_contracting_dims={", places[2], "}");
  }
  const DType wide = HoldsFloats(dtype) ? kF32 : kS32;
  c.Emit(widens ? wide : dtype, {sizes[0], sizes[1], sizes[2]}, operands, attributes);
}

// XLA's CPU compiler refuses it.
void RaggedDot(ModuleCase& c) {
  c.KeepAlone();
  const DType dtype = Among(c, {kF32, kS32, kF64});
  const Shape sizes = c.draft().Sizes(c.draft().Between(1, 3));
  const int64_t groups = std::ssize(sizes);
  const int64_t length = std::accumulate(sizes.begin(), sizes.end(), int64_t{c.draft().Below(3)});
  const Shape others = c.draft().Sizes(2);
  const ModuleArray group_sizes = c.Integers(sizes, {groups});
  if (c.draft().Chance(50)) {
    c.Emit(dtype, {groups, others[0], others[1]},
           {c.Parameter(dtype, {others[0], length}), c.Parameter(dtype, {length, others[1]}),
            group_sizes},
           "lhs_contracting_dims={1}, rhs_contracting_dims={0}, lhs_ragged_dims={1}");
  } else {
    c.Emit(dtype, {length, others[1]},
           {c.Parameter(dtype, {length, others[0]}),
            c.Parameter(dtype, {groups, others[0], others[1]}), group_sizes},
           "lhs_contracting_dims={1}, rhs_contracting_dims={1}, lhs_ragged_dims={0}, "
           "rhs_group_dims={0}");
  }
}

struct DrawnWindow {
  std::string text;
  Shape taps;
  Shape result;
};

DrawnWindow DrawWindow(ModuleCase& c, const Shape& input) {
  DrawnWindow window;
  std::array<std::vector<std::string>, 4> parts;
  for (const int64_t size : input) {
    const auto [stride, low, high, input_dilation, window_dilation] =
        std::array<int64_t, 5>{c.draft().Between(1, 2), c.draft().Below(3), c.draft().Below(3),
                               c.draft().Between(1, 2), c.draft().Between(1, 2)};
    const int64_t padded = low + ((size - 1) * input_dilation) + 1 + high;
    const int64_t taps =
        1 + c.draft().Below(std::min<int64_t>(3, CeilDivide(padded, window_dilation)));
    window.taps.push_back(taps);
    window.result.push_back(((padded - ((taps - 1) * window_dilation) - 1) / stride) + 1);
    parts[0].push_back(Cat(stride));
    parts[1].push_back(Cat(low, "_", high));
    parts[2].push_back(Cat(input_dilation));
    parts[3].push_back(Cat(window_dilation));
  }
  window.text = Cat("window={size=", Join(window.taps, "x"), " stride=", Join(parts[0], "x"),
                    " pad=", Join(parts[1], "x"), " lhs_dilate=", Join(parts[2], "x"),
                    " rhs_dilate=", Join(parts[3], "x"), "}");
  return window;
}

void Convolution(ModuleCase& c) {
  const DType dtype = Among(c, {kF32, kS32, kF64, kC64});
  const Shape space = c.draft().Sizes(c.draft().Between(1, 2));
  const DrawnWindow window = DrawWindow(c, space);
  const int64_t feature_groups = c.draft().Between(1, 2);
  const int64_t batch_groups = feature_groups == 1 ? c.draft().Between(1, 2) : 1;
  const Shape sizes = c.draft().Sizes(3);
  const int64_t outputs = sizes[2] * feature_groups * batch_groups;
  const std::string_view axes = space.size() == 1 ? "0" : "01";
  c.Emit(dtype, Shape{sizes[0]} + window.result + Shape{outputs},
         {c.Parameter(dtype, Shape{sizes[0] * batch_groups, sizes[1] * feature_groups} + space),
          c.Parameter(dtype, Shape{outputs} + window.taps + Shape{sizes[1]})},
         Cat(window.text, ", dim_labels=bf", axes, "_o", axes, "i->b", axes,
             "f, feature_group_count=", feature_groups, ", batch_group_count=", batch_groups));
}

// XLA may use the initial value any number of times, so it is the function's identity.
void Reduce(ModuleCase& c) {
  const bool has_window = c.opcode() == "reduce-window";
  const bool adds = !c.draft().Chance(50);
  const DType dtype = Among(c, adds ? Summable() : DTypes{kF32, kBf16, kF64, kU8, kU4, kU64});
  const Shape shape =
      has_window ? c.draft().Sizes(c.draft().Between(1, 2)) : c.draft().AnyShape(1, 3);
  const ModuleArray x = IsComplex(dtype) ? c.Parameter(dtype, shape)
                                         : Risky(c, dtype, shape, adds ? kSpecial : kCorners);
  const char* zero = IsComplex(dtype) ? "(0, 0)" : "0";
  const ModuleArray initial = c.Constant(dtype, !adds && HoldsFloats(dtype) ? "-inf" : zero);
  const std::string function = Cat(", to_apply=", c.Reducer(dtype, adds ? "add" : "maximum"));
  if (has_window) {
    const DrawnWindow window = DrawWindow(c, shape);
    return c.Emit(dtype, window.result, {x, initial}, window.text + function);
  }
  const Shape order = Permutation(c, x.rank());
  const auto split = order.begin() + c.draft().Below(x.rank() + 1);
  Shape kept(order.begin(), split);
  std::ranges::sort(kept);
  c.Emit(dtype, Picked(shape, kept), {x, initial},
         Cat("dimensions=", InBraces({split, order.end()}), function));
}

// The indices name rows, or boxes, and may lie outside.
void GatherOrScatter(ModuleCase& c) {
  const bool gathers = c.opcode() == "gather";
  const DType dtype = gathers ? AnyDType(c) : Among(c, Summable());
  const Shape shape = c.draft().Sizes(2);
  const ModuleArray table = gathers ? Risky(c, dtype, shape) : c.Parameter(dtype, shape);
  const int64_t count = c.draft().Below(5);
  const int64_t depth = c.draft().Between(1, 2);
  Shape places(count * depth);
  for (int64_t& place : places) place = c.draft().Between(-1, 4);
  const ModuleArray indices = c.Integers(places, {count, depth});
  Shape mapped = Permutation(c, 2);
  mapped.resize(depth);
  const bool drops_rows = c.draft().Chance(50);
  const Shape box = {drops_rows ? 1 : 1 + c.draft().Below(shape[0]), 1 + c.draft().Below(shape[1])};
  const Shape windows = drops_rows ? Shape{count, box[1]} : Shape{count} + box;
  const std::string kept = drops_rows ? "{1}" : "{1,2}";
  const std::string dropped = drops_rows ? "{0}" : "{}";
  if (gathers) {
    return c.Emit(dtype, windows, {table, indices},
                  Cat("offset_dims=", kept, ", collapsed_slice_dims=", dropped,
                      ", start_index_map=", InBraces(mapped),
                      ", index_vector_dim=1, slice_sizes=", InBraces(box)));
  }
  const ModuleArray updates = c.Parameter(dtype, windows);
  c.Emit(dtype, shape, {table, indices, updates},
         Cat("update_window_dims=", kept, ", inserted_window_dims=", dropped,
             ", scatter_dims_to_operand_dims=", InBraces(mapped),
             ", index_vector_dim=1, to_apply=", c.Reducer(dtype, "add")));
}

void Sort(ModuleCase& c) {
  const DType dtype = Among(c, Floats() | DTypes{kS32, kU8, kS64});
  const Shape shape = c.draft().AnyShape(1, 2);
  const ModuleArray keys = Risky(c, dtype, shape);
  const ModuleArray values = c.Parameter(kS32, shape, kRough);
  const std::string scalar = Cat(NameOf(dtype), "[]");
  const std::string order =
      c.Computation({Cat("a = ", scalar, " parameter(0)"), Cat("b = ", scalar, " parameter(1)"),
                     "c = s32[] parameter(2)", "d = s32[] parameter(3)",
                     Cat("e = pred[] compare(a, b), direction=", c.draft().Pick({"LT", "GT"}),
                         HoldsFloats(dtype) ? ", type=TOTALORDER" : "")});
  c.EmitTuple(
      {keys, values}, {keys, values},
      Cat("dimensions={", c.draft().Below(keys.rank()), "}, is_stable=true, to_apply=", order));
}

void TopK(ModuleCase& c) {
  const DType dtype = Among(c, {kF32, kBf16, kS32});
  Shape shape = c.draft().Sizes(c.draft().Between(1, 2));
  const ModuleArray x = Risky(c, dtype, shape);
  shape.back() = 1 + c.draft().Below(shape.back());
  c.EmitTuple({{dtype, shape}, {kS32, shape}}, {x}, Cat("k=", shape.back(), ", largest=true"));
}

void Fft(ModuleCase& c) {
  const std::string_view type = c.draft().Pick({"FFT", "IFFT", "RFFT", "IRFFT"});
  const DType complex = Among(c, Complexes());
  Shape lengths = c.draft().Sizes(c.draft().Between(1, 3));
  lengths.back() += c.draft().Below(30);
  const Shape whole = c.draft().Sizes(c.draft().Below(2)) + lengths;
  Shape half = whole;
  half.back() = (half.back() / 2) + 1;
  const ModuleArray spectrum{complex, type.ends_with("RFFT") ? half : whole};
  const ModuleArray signal{type.ends_with("RFFT") ? RealTypeOf(complex) : complex, whole};
  const auto& [from, to] =
      type.starts_with('I') ? std::pair(spectrum, signal) : std::pair(signal, spectrum);
  c.Emit(to.dtype, to.shape, {c.Parameter(from.dtype, from.shape)},
         Cat("fft_type=", type, ", fft_length=", InBraces(lengths)));
}

std::string SmallFunction(ModuleCase& c, const ModuleArray& x) {
  return c.Computation(
      {Cat("a = ", x.type(), " parameter(0)"),
       Cat("b = ", x.type(), " ", c.draft().Pick({"add(a, a)", "negate(a)", "multiply(a, a)"}))});
}

void Call(ModuleCase& c) {
  const DType dtype = Among(c, Summable());
  const ModuleArray x = c.Parameter(dtype, c.draft().AnyShape(0, 2));
  if (c.opcode() == "call")
    return c.Emit(dtype, x.shape, {x}, Cat("to_apply=", SmallFunction(c, x)));
  // An index out of range takes the last branch.
  std::vector<ModuleArray> operands = {c.Integers({c.draft().Between(-1, 3)}, {})};
  std::vector<std::string> branches(c.draft().Between(1, 3));
  for (std::string& branch : branches) {
    branch = SmallFunction(c, x);
    operands.push_back(x);
  }
  c.Emit(dtype, x.shape, operands, Cat("branch_computations={", Join(branches), "}"));
}

void While(ModuleCase& c) {
  const ModuleArray counter = c.Integers({c.draft().Below(6)}, {});
  const DType dtype = Among(c, Summable());
  const ModuleArray x = c.Parameter(dtype, c.draft().AnyShape(0, 2));
  const std::string state = TupleTypeOf({counter, x});
  const std::string parameter = Cat("s = ", state, " parameter(0)");
  const std::string count = "i = s32[] get-tuple-element(s), index=0";
  const std::string test = c.Computation(
      {parameter, count, "n = s32[] constant(4)", "t = pred[] compare(i, n), direction=LT"});
  const std::string body =
      c.Computation({parameter, count, "one = s32[] constant(1)", "j = s32[] add(i, one)",
                     Cat("a = ", x.type(), " get-tuple-element(s), index=1"),
                     Cat("b = ", x.type(), " add(a, a)"), Cat("t = ", state, " tuple(j, b)")});
  const ModuleArray first{.name = c.Instruction(state, "tuple", {counter, x})};
  c.EmitTuple({counter, x}, {first}, Cat("condition=", test, ", body=", body));
}

void Collective(ModuleCase& c) {
  const int replicas = c.UseReplicas();
  const Shape order = Permutation(c, replicas);
  const int64_t members = c.draft().Factors(replicas, 2)[0];
  std::vector<std::string> lists;
  for (auto first = order.begin(); first != order.end(); first += members)
    lists.push_back(InBraces({first, first + members}));
  const bool reduces = c.opcode().find("reduce") != std::string_view::npos;
  const DType dtype = reduces ? Among(c, Summable()) : AnyDType(c);
  Shape from = c.draft().Sizes(2);
  Shape to = from;
  const int axis = c.draft().Below(2);
  if (IsAmong(c, "reduce-scatter all-to-all")) from[axis] *= members;
  if (IsAmong(c, "all-gather all-to-all")) to[axis] *= members;
  std::string attributes = Cat("replica_groups={", Join(lists, ","), "}");
  if (c.opcode() == "collective-permute") {
    lists.resize(c.draft().Between(1, replicas));
    for (int source = 0; source < std::ssize(lists); ++source)
      lists[source] = InBraces({source, order[source]});
    attributes = Cat("source_target_pairs={", Join(lists, ","), "}");
  } else if (c.opcode() != "all-reduce") {
    Append(attributes, ", dimensions={", axis, "}");
  }
  if (reduces) Append(attributes, ", to_apply=", c.Reducer(dtype, "add"));
  c.Emit(dtype, to, {reduces ? c.Parameter(dtype, from) : Risky(c, dtype, from)}, attributes);
}

struct Recipe {
  // With spaces between them.
  std::string_view opcodes;
  void (*write)(ModuleCase&);
};

constexpr auto kRecipes = std::to_array<Recipe>({
    {"add subtract multiply divide negate", Arithmetic},
    {"maximum minimum remainder", OfReals},
    {"abs sign", OfSigned},
    {"floor ceil round-nearest-afz round-nearest-even is-finite", Rounding},
    {"and or xor not", Logic},
    {"shift-left shift-right-logical shift-right-arithmetic popcnt count-leading-zeros", OfBits},
    {"atan2 cbrt erf acos acosh asin asinh atanh cosh sinh", RealFunction},
    {"exponential exponential-minus-one log log-plus-one logistic sqrt rsqrt sine cosine tan "
     "tanh",
     Function},
    {"power", Power},
    {"complex real imag", Part},
    {"compare", Compare},
    {"select clamp", Choose},
    {"convert convert convert", Convert},
    {"bitcast-convert", BitcastConvert},
    {"reduce-precision", ReducePrecision},
    {"constant iota replica-id partition-id", Source},
    {"copy transpose reshape reverse", Rearrange},
    {"broadcast", Broadcast},
    {"concatenate", Concatenate},
    {"slice", Slice},
    {"dynamic-slice dynamic-update-slice", DynamicSlice},
    {"pad", Pad},
    {"dot", Dot},
    {"ragged-dot", RaggedDot},
    {"convolution", Convolution},
    {"reduce reduce-window", Reduce},
    {"gather scatter", GatherOrScatter},
    {"sort", Sort},
    {"topk", TopK},
    {"fft", Fft},
    {"call conditional", Call},
    {"while", While},
    {"all-reduce all-gather reduce-scatter all-to-all collective-permute", Collective},
});

// Of the opcode whose turn it is.
void WriteOp(Draft& draft, ModuleCase& module) {
  std::vector<std::pair<std::string_view, void (*)(ModuleCase&)>> all;
  for (const auto& [opcodes, write] : kRecipes) {
    for (const std::string_view opcode : Split(opcodes, ' ')) all.emplace_back(opcode, write);
  }
  const auto [opcode, write] = draft.InTurn(all);
  module.Begin(draft, opcode);
  write(module);
}

}  // namespace module_recipes
}  // namespace

void DraftModule(Draft& draft) {
  ModuleCase module;
  module_recipes::WriteOp(draft, module);
  module.Finish(draft);
}

void DraftLongModule(Draft& draft) {
  constexpr int kOps = 12;
  const auto suits = [](Draft& trial) {
    ModuleCase module;
    module_recipes::WriteOp(trial, module);
    module.Finish(trial);
    return !module.is_kept_alone();
  };
  std::vector<Draft> parts = draft.Parts(kOps, suits);
  if (parts.empty()) return DraftModule(draft);
  ModuleCase module;
  for (Draft& part : parts) module_recipes::WriteOp(part, module);
  module.Finish(draft);
}

}  // namespace podsim
