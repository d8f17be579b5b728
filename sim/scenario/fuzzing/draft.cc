#include "podsim/sim/scenario/fuzzing/draft.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/model/json/model_json.h"
#include "podsim/sim/scenario/validation/question.h"

namespace podsim {
namespace {

// One choice below this seeds a whole list, and 0 gives the plainest one.
constexpr int kListKeys = 1 << 16;
constexpr int kSmallestSizePercent = 10;

}  // namespace

std::string ObjectOf(const Members& members) {
  JsonWriter out;
  out.BeginObject();
  for (const auto& [key, text] : members) {
    if (!text.empty()) out.Key(key).Raw(text);
  }
  return out.EndObject().Take();
}

bool HoldsFloats(DType dtype) {
  return NameOf(RealTypeOf(dtype)).find('f') != std::string_view::npos;
}

std::string TensorJson(DType dtype, const Shape& shape, const std::vector<double>& values) {
  JsonWriter out;
  WriteTensor(Tensor::FromDoubles(dtype, shape, values).value(), out);
  return out.Take();
}

Draft::Draft(uint64_t seed, int64_t turn, const BackendScope& scope,
             const std::optional<FixedMachine>& machine, const std::vector<int>* choices)
    : seed_(seed),
      turn_(turn),
      scope_(scope),
      machine_(machine),
      replayed_(choices),
      random_(seed, "choices"),
      size_(kSmallestSizePercent +
            static_cast<int>(Mix(seed, "size") % (100 - kSmallestSizePercent + 1))) {}

int Draft::Below(int64_t bound) {
  const uint64_t most = std::max<int64_t>(bound, 1) - 1;
  uint64_t choice = 0;
  if (replayed_ == nullptr) {
    choice = random_.Below(most + 1);
  } else if (made_.size() < replayed_->size()) {
    choice = std::min<uint64_t>((*replayed_)[made_.size()], most);
  }
  made_.push_back(static_cast<int>(choice));
  return made_.back();
}

bool Draft::Has(std::string_view feature) const {
  const bool needs_own_scenario =
      feature == "mistakes" || feature == "long tensors" || feature == "empty tensors";
  return !(is_part_ && needs_own_scenario) && Mix(seed_, feature) % 2 == 0;
}

std::vector<Draft> Draft::Parts(int count, const std::function<bool(Draft&)>& suits) {
  constexpr int kMostAttempts = 40;
  std::vector<Draft> parts;
  for (int left = count; left > 0; --left) {
    const int key = Below(kListKeys);
    for (int attempt = 0; key != 0 && attempt < kMostAttempts; ++attempt) {
      const uint64_t seed = Mix(Mix(seed_, key), attempt);
      const auto turn = static_cast<int64_t>(Mix(seed, "turn") / 2);
      Draft part(seed, turn, scope_, machine_, nullptr);
      part.is_part_ = true;
      Draft trial = part;
      if (!suits(trial) || !trial.IsInScope()) continue;
      parts.push_back(std::move(part));
      break;
    }
  }
  return parts;
}

std::vector<int> Draft::Shuffled(std::vector<int> list) {
  // One choice decides the whole order, so that a shorter list leaves later choices in place.
  const int key = Below(kListKeys);
  RandomStream order(key, "order");
  for (size_t i = list.size(); key > 0 && i > 1; --i) std::swap(list[i - 1], list[order.Below(i)]);
  return list;
}

Shape Draft::Factors(int64_t whole, int parts) {
  Shape factors(parts, 1);
  const int key = Below(kListKeys);
  RandomStream places(key, "factors");
  for (int64_t prime = 2; whole > 1 && parts > 0; ++prime) {
    while (whole % prime == 0) {
      const uint64_t part = key == 0 ? 0 : places.Below(parts);
      factors[part] *= prime;
      whole /= prime;
    }
  }
  return factors;
}

bool Draft::Allows(std::string_view op) const {
  return scope_.ops.empty() || std::ranges::count(scope_.ops, op) > 0;
}

bool Draft::IsInScope() const {
  if (scope_.max_nodes && node_count() > *scope_.max_nodes) return false;
  if (scope_.ops.empty() && scope_.dtypes.empty() && !scope_.max_elements) return true;
  const auto document = JsonDocument::Parse(Finish(""));
  return WhyValuesAreOutside(scope_, document->root()).empty();
}

DType Draft::PickDType(const std::vector<DType>& dtypes) {
  std::vector<DType> allowed;
  for (const DType dtype : dtypes) {
    if (scope_.dtypes.empty() || std::ranges::count(scope_.dtypes, dtype) > 0)
      allowed.push_back(dtype);
  }
  return allowed.empty() ? dtypes[0] : Pick(allowed);
}

DType Draft::AnyDType() {
  using enum DType;
  const std::vector<DType> usual = {kS32, kF32, kF32, kBf16};
  const auto is_allowed = [&](DType dtype) { return std::ranges::count(scope_.dtypes, dtype) > 0; };
  const bool may_be_usual = scope_.dtypes.empty() || std::ranges::any_of(usual, is_allowed);
  if (may_be_usual && !Chance(50)) return PickDType(usual);
  return PickDType({kS32, kF32, kBf16, kF16, kF64, kS8, kU8, kS16, kU16, kU32, kS64, kU64, kPred});
}

std::string Draft::TensorOf(DType dtype, const Shape& shape, Values values) {
  const int key = Below(kListKeys);
  const bool is_float = HoldsFloats(dtype);
  const bool has_corners = values == Values::kCorners || (values == Values::kSpecial && !is_float);
  if (has_corners && key != 0) {
    JsonWriter out;
    WriteTensor(Tensor::Corners(dtype, shape, key).value(), out);
    return out.Take();
  }

  RandomStream random(key, "values");
  const bool is_signed = values != Values::kPositive && (is_float || NameOf(dtype)[0] == 's');
  const uint64_t bound = values == Values::kRough && !IsFourBits(dtype) ? 128 : 8;
  std::vector<double> numbers(Product(shape) * (IsComplex(dtype) ? 2 : 1));
  for (size_t i = 0; i < numbers.size(); ++i) {
    auto size = static_cast<double>(key == 0 ? (i + 1) % 8 : random.Below(bound));
    if (values == Values::kPositive) size = std::max(size, 1.0);
    if (is_float) size = values == Values::kRough ? 0.5 + random.Uniform() : size / 4;
    if (dtype == DType::kPred) size = std::fmod(size, 2);
    const bool is_negative = key != 0 && is_signed && random.Below(3) == 0;
    numbers[i] = is_negative && size != 0 ? -size : size;
    constexpr auto kSpecials = std::to_array<double>({NAN, NAN, HUGE_VAL, -HUGE_VAL, -0.0});
    const bool is_special = values == Values::kSpecial && key != 0 && random.Below(5) == 0;
    if (is_special) numbers[i] = kSpecials.at(random.Below(kSpecials.size()));
  }
  return TensorJson(dtype, shape, numbers);
}

// Backends go wrong where an array ends within a vector, a chunk or a page. The larger of two draws
// favours the long ones, since those pass the most such boundaries.
void Draft::Lengthen(Shape& shape, size_t dimension, int64_t copies) {
  constexpr int64_t kUsualMost = 8200;
  constexpr int64_t kMostInAStep = int64_t{1} << 22;
  const int64_t most = std::min(scope_.max_elements.value_or(kUsualMost), kMostInAStep / copies);
  const int64_t most_times = most / std::max<int64_t>(1, Product(shape));
  if (most_times < 2) return;
  const auto exponents = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(most_times)));
  const int first = Below(exponents);
  const int64_t power = int64_t{1} << std::max(first, Below(exponents));
  const int64_t times = power + Pick({1, 0, -1, 3});
  shape[dimension] *= std::clamp<int64_t>(times, 1, most_times);
}

Shape Draft::Sizes(int rank) {
  Shape shape(rank);
  for (int64_t& size : shape) size = Between(1, 4);
  return shape;
}

Shape Draft::AnyShape(int least_rank, int most_rank) {
  Shape shape = Sizes(Between(least_rank, most_rank));
  if (shape.empty()) return shape;
  if (Sometimes("long tensors", 25)) {
    Lengthen(shape, Below(std::ssize(shape)));
  } else if (Sometimes("empty tensors", 15)) {
    shape[Below(std::ssize(shape))] = 0;
  }
  return shape;
}

void Draft::Use(std::string json) {
  if (machine_) return;
  Topology topology = Topology::FromJson(json);
  machine_ = {std::move(json), std::move(topology)};
}

void Draft::AddNodesOf(const Draft& part) {
  nodes_.insert(nodes_.end(), part.nodes_.begin(), part.nodes_.end());
}

void Draft::ShuffleNodes() {
  std::vector<std::string> shuffled;
  for (const int node : Shuffled(CountUp(std::ssize(nodes_)))) shuffled.push_back(nodes_[node]);
  nodes_ = std::move(shuffled);
}

void Draft::AddStep(const char* kind, Members step) {
  step.emplace(step.begin(), "do", JsonOf(kind));
  steps_.push_back(ObjectOf(step));
}

std::string Draft::Finish(const std::string& name) const {
  return ObjectOf({{"name", JsonOf(name)},
                   {"topology", machine_ ? machine_->json : ""},
                   {"graph", nodes_.empty() ? "" : Bracketed(nodes_)},
                   {"functions", functions_.empty() ? "" : Bracketed(functions_)},
                   {"steps", Bracketed(steps_)}});
}

}  // namespace podsim
