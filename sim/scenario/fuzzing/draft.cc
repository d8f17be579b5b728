#include "podsim/sim/scenario/fuzzing/draft.h"

#include <algorithm>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/model/json/model_json.h"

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

Draft::Draft(uint64_t seed, const BackendScope& scope, const std::optional<FixedMachine>& machine,
             const std::vector<int>* choices)
    : seed_(seed),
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
  return PickDType({kS32, kF32, kBf16, kF16, kF64, kS8, kU8, kS16, kU16, kU32, kS64, kU64, kPred});
}

std::string Draft::TensorOf(DType dtype, const Shape& shape, bool rough) {
  const int key = Below(kListKeys);
  RandomStream random(key, "values");
  const bool is_float = NameOf(dtype).find('f') != std::string_view::npos;
  const bool is_signed = NameOf(dtype)[0] == 's';
  std::vector<double> values(std::max<int64_t>(0, Product(shape)));
  for (size_t i = 0; i < values.size(); ++i) {
    const auto small = static_cast<double>(key == 0 ? (i + 1) % 8 : random.Below(rough ? 128 : 8));
    const bool is_negative = key != 0 && (is_float || is_signed) && random.Below(3) == 0;
    double size = small;
    if (is_float) size = rough ? 0.5 + random.Uniform() : small / 4;
    if (dtype == DType::kPred) size = static_cast<int>(small) % 2;
    values[i] = is_negative && size != 0 ? -size : size;
  }
  JsonWriter out;
  WriteTensor(Tensor::FromDoubles(dtype, shape, values).value(), out);
  return out.Take();
}

void Draft::Use(std::string json) {
  if (machine_) return;
  Topology topology = Topology::FromJson(json);
  machine_ = {std::move(json), std::move(topology)};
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
                   {"steps", Bracketed(steps_)}});
}

}  // namespace podsim
