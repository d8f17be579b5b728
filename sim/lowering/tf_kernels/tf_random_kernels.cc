// Random ops. The stateless ones give the numbers of TensorFlow's CPU and GPU kernels, which draw
// from Philox. A stateful one's numbers depend on earlier runs, so only its shape is known.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <optional>
#include <vector>

#include "absl/types/span.h"

#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/primitives/philox.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {
namespace {

using Op = const TfOp&;
using enum TfKernel::Kind;

// The numbers of TensorFlow's enum.
constexpr int64_t kPhiloxAlgorithm = 1;
constexpr int64_t kAnyAlgorithm = 3;
// A distribution that rejects samples has this many words, or for gamma blocks, for each result.
constexpr int64_t kReservedSamples = 256;

// A seed of two numbers is scrambled into a key, and the high half of a counter. This gives the
// key and then the counter, low half first.
Shape KeyAndCounterOf(const Tensor& seed) {
  Need(IsSigned(seed.dtype()), "its seed must be s32 or s64");
  constexpr uint64_t kScramblingKey = 0x02461e29'3ec8f720;
  const Shape numbers = IntegersOf(seed);
  Philox scrambler(kScramblingKey, numbers[0], numbers[1]);
  const auto key = static_cast<int64_t>(scrambler.DoubleWord());
  const auto counter = static_cast<int64_t>(scrambler.DoubleWord());
  return {key, 0, counter};
}

Tensors GetKeyCounter(Op op) {
  NeedShape(op.in(0), {2});
  Tensors blanks = {Blank(DType::kU64, {1}), Blank(DType::kU64, {2})};
  if (!op.in(0).has_values() || !op.Fills({1})) return blanks;
  const Shape state = KeyAndCounterOf(op.in(0));
  return {WithIntegers(blanks[0], {state[0]}), WithIntegers(blanks[1], {state[1], state[2]})};
}

// After its shape, an op takes a seed, or else a key, a counter and an algorithm.
enum class Seeding : uint8_t { kSeed, kKey };

// Empty if the op is to give no values.
std::optional<Philox> GeneratorOf(Op op, Seeding seeding, const Tensor& blank) {
  if (seeding == Seeding::kSeed) {
    NeedShape(op.in(1), {2});
  } else {
    NeedShape(op.in(1), {1});
    Need(op.in(2).shape().size() == 1 && op.in(2).shape()[0] >= 1, "its counter must be a vector");
    NeedShape(op.in(3), {});
  }
  if (!AllHaveValues(op.inputs) || !op.Fills(blank.shape())) return std::nullopt;
  if (seeding == Seeding::kSeed) {
    const Shape state = KeyAndCounterOf(op.in(1));
    return Philox(state[0], state[1], state[2]);
  }
  const int64_t algorithm = op.Integer(3);
  Need(algorithm == kPhiloxAlgorithm || algorithm == kAnyAlgorithm,
       "outside XLA its algorithm must be Philox");
  const Shape counter = IntegersOf(op.in(2));
  Need(counter.size() >= 2, "Philox needs a counter of two numbers");
  return Philox(IntegersOf(op.in(1))[0], counter[0], counter[1]);
}

// In [0, 1). Low bits of a word fill the dtype's mantissa. An f64 takes two words, high one first.
double DrawUniform(Philox& generator, DType dtype) {
  const int bits = MantissaBitsOf(dtype);
  uint64_t word = generator.Word();
  if (dtype == DType::kF64) word = (word << 32) | generator.Word();
  return std::ldexp(static_cast<double>(word & ((uint64_t{1} << bits) - 1)), -bits);
}

// By the Box-Muller transform, in f32 for every dtype but f64.
std::array<double, 2> DrawNormals(Philox& generator, DType dtype) {
  constexpr double kLeastUniform = 1e-7;
  const DType working = dtype == DType::kF64 ? dtype : DType::kF32;
  const double uniform = std::max(DrawUniform(generator, working), kLeastUniform);
  const double radius = std::sqrt(-2 * std::log(uniform));
  double angle = 2 * std::numbers::pi * DrawUniform(generator, working);
  if (working == DType::kF32) angle = static_cast<float>(angle);
  return {radius * std::sin(angle), radius * std::cos(angle)};
}

// Each of these appends one or more results. `start` is where the op's stream began.
using Sampler = void (*)(const Philox& start, Philox& stream, DType, std::vector<double>& results);

void SampleUniform(const Philox&, Philox& stream, DType dtype, std::vector<double>& results) {
  results.push_back(DrawUniform(stream, dtype));
}

void SampleNormal(const Philox&, Philox& stream, DType dtype, std::vector<double>& results) {
  for (const double normal : DrawNormals(stream, dtype)) results.push_back(normal);
}

// Results come in groups, and each group has its own part of the stream.
void SampleTruncated(const Philox& start, Philox&, DType dtype, std::vector<double>& results) {
  constexpr double kMostDeviations = 2;
  const size_t end = results.size() + (dtype == DType::kF64 ? 2 : 4);
  Philox own = start.Skipped(results.size() * kReservedSamples / Philox::kBlockWords);
  while (results.size() < end) {
    for (const double normal : DrawNormals(own, dtype)) {
      if (std::fabs(normal) < kMostDeviations && results.size() < end) results.push_back(normal);
    }
  }
}

Tensors DrawReals(Op op, Seeding seeding, Sampler sample) {
  const Tensor blank = Blank(op.dtype, op.Vector(0));
  const std::optional<Philox> start = GeneratorOf(op, seeding, blank);
  if (!start) return {blank};
  const size_t count = CountWithinLimit(blank);
  Philox stream = *start;
  std::vector<double> results;
  while (results.size() < count) sample(*start, stream, op.dtype, results);
  results.resize(count);
  return {WithReals(blank, results)};
}

template <Seeding kSeeding, Sampler kSampler>
Tensors RandomReals(Op op) {
  return DrawReals(op, kSeeding, kSampler);
}

// With `kHasRange`, the last two inputs are the least number and the limit.
template <Seeding kSeeding, bool kHasRange>
Tensors RandomIntegers(Op op) {
  const Tensor blank = Blank(op.dtype, op.Vector(0));
  const Tensors range(op.inputs.end() - (kHasRange ? 2 : 0), op.inputs.end());
  for (const Tensor& end : range) NeedShape(end, {});
  std::optional<Philox> generator = GeneratorOf(op, kSeeding, blank);
  if (!generator) return {blank};
  Shape results(CountWithinLimit(blank));
  Need(!kHasRange || results.empty() || OrderKeys(range[0]) < OrderKeys(range[1]),
       "its minval must be less than its maxval");
  const uint64_t least = kHasRange ? IntegersOf(range[0])[0] : 0;
  const uint64_t width = kHasRange ? IntegersOf(range[1])[0] - least : 0;
  for (int64_t& result : results) {
    const uint64_t bits = SizeOf(op.dtype) == 8 ? generator->DoubleWord() : generator->Word();
    result = static_cast<int64_t>(kHasRange ? least + (bits % width) : bits);
  }
  return {WithIntegers(blank, results)};
}

// By Marsaglia and Tsang's method. TensorFlow draws normal and uniform numbers a block at a time,
// and uses each block's last number first.
double DrawGamma(Philox stream, double alpha) {
  std::vector<double> normals;
  std::vector<double> uniforms;
  const auto next = [&](std::vector<double>& drawn, Sampler sample) {
    if (drawn.empty()) {
      while (drawn.size() < 2) sample(stream, stream, DType::kF64, drawn);
    }
    const double number = drawn.back();
    drawn.pop_back();
    return number;
  };
  if (alpha == 1) return -std::log(1 - next(uniforms, SampleUniform));
  const double d = alpha + (alpha < 1 ? 2.0 / 3 : -1.0 / 3);
  while (true) {
    const double x = next(normals, SampleNormal);
    const double v = std::pow(1 + (x / (3 * std::sqrt(d))), 3);
    if (v <= 0) continue;
    const double bound = (x * x / 2) + (d * (1 - v + std::log(v)));
    if (std::log(next(uniforms, SampleUniform)) >= bound) continue;
    return alpha < 1 ? d * v * std::pow(next(uniforms, SampleUniform), 1 / alpha) : d * v;
  }
}

// The result's shape ends with that of the alphas. The stream has all samples of one alpha
// together.
template <Seeding kSeeding>
Tensors RandomGamma(Op op) {
  const Tensor& alpha = op.inputs.back();
  const Tensor blank = Blank(alpha.dtype(), op.Vector(0));
  const Shape& shape = blank.shape();
  Need(shape.size() >= alpha.shape().size() &&
           std::equal(alpha.shape().rbegin(), alpha.shape().rend(), shape.rbegin()),
       "its shape must end with that of its alpha");
  const std::optional<Philox> start = GeneratorOf(op, kSeeding, blank);
  if (!start) return {blank};
  const std::vector<double> alphas = alpha.ToDoubles();
  if (!std::ranges::all_of(alphas, [](double a) { return a > 0 && std::isfinite(a); }))
    TfOp::Unsupported("podsim has a kernel for it only where each alpha is positive");
  std::vector<double> results(CountWithinLimit(blank));
  for (size_t i = 0; i < results.size(); ++i) {
    const size_t which = i % alphas.size();
    const size_t place = (which * (results.size() / alphas.size())) + (i / alphas.size());
    results[i] = DrawGamma(start->Skipped(place * kReservedSamples), alphas[which]);
  }
  return {WithReals(blank, results)};
}

Tensors StatefulRandom(Op op) { return {Blank(op.dtype, op.Vector(0))}; }

constexpr auto kRandomKernels = std::to_array<TfKernel>({
    {"StatelessRandomGetKeyCounter", kRandom, GetKeyCounter},
    {"StatelessRandomUniform", kRandom, RandomReals<Seeding::kSeed, SampleUniform>},
    {"StatelessRandomUniformV2", kRandom, RandomReals<Seeding::kKey, SampleUniform>},
    {"StatelessRandomNormal", kRandom, RandomReals<Seeding::kSeed, SampleNormal>},
    {"StatelessRandomNormalV2", kRandom, RandomReals<Seeding::kKey, SampleNormal>},
    {"StatelessTruncatedNormal", kRandom, RandomReals<Seeding::kSeed, SampleTruncated>},
    {"StatelessTruncatedNormalV2", kRandom, RandomReals<Seeding::kKey, SampleTruncated>},
    {"StatelessRandomUniformInt", kRandom, RandomIntegers<Seeding::kSeed, true>},
    {"StatelessRandomUniformIntV2", kRandom, RandomIntegers<Seeding::kKey, true>},
    {"StatelessRandomUniformFullInt", kRandom, RandomIntegers<Seeding::kSeed, false>},
    {"StatelessRandomUniformFullIntV2", kRandom, RandomIntegers<Seeding::kKey, false>},
    {"StatelessRandomGammaV2", kRandom, RandomGamma<Seeding::kSeed>},
    {"StatelessRandomGammaV3", kRandom, RandomGamma<Seeding::kKey>},
    {"RandomUniform", kPlain, StatefulRandom},
    {"RandomUniformInt", kPlain, StatefulRandom},
    {"RandomStandardNormal", kPlain, StatefulRandom},
    {"TruncatedNormal", kPlain, StatefulRandom},
});

}  // namespace

absl::Span<const TfKernel> TfRandomKernels() { return kRandomKernels; }

}  // namespace podsim
