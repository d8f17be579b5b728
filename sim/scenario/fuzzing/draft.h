// A generated scenario in the making, and the random choices that decide it.
//
// A choice of 0 is always the simplest, so that a scenario shrinks when its choices do. Compilers
// evaluate a call's arguments in different orders: make at most one choice among them, or use
// braces.
#pragma once

#include <functional>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/random.h"
#include "podsim/sim/scenario/validate.h"

namespace podsim {

// Each value is JSON. One that is "" is left out.
using Members = std::vector<std::pair<std::string, std::string>>;
std::string ObjectOf(const Members& members);

template <typename T>
std::string JsonOf(const T& value) {
  return JsonWriter().Value(value).Take();
}

// A user's machine, which takes the place of generated ones.
struct FixedMachine {
  std::string json;
  Topology topology;
};

enum class Values : uint8_t {
  // Small, and for floats multiples of 1/4, so that sums and products of a few are exact.
  kExact,
  // Those, above zero.
  kPositive,
  // Floats whose sizes lie between 0.5 and 1.5, and integers below 128.
  kRough,
  // Exact floats, with NaN, infinities and -0 among them; no order of adding them shows. For
  // integers they are kCorners.
  kSpecial,
  // As Tensor::Corners.
  kCorners,
};

// The one, and then the other.
inline Shape operator+(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool HoldsFloats(DType dtype);
std::string TensorJson(DType dtype, const Shape& shape, const std::vector<double>& values);

class Draft {
 public:
  // With `choices`, those are made, and after them 0s. The seed still decides size and features.
  // `turn` counts the scenarios of this kind.
  Draft(uint64_t seed, int64_t turn, const BackendScope& scope,
        const std::optional<FixedMachine>& machine, const std::vector<int>* choices);

  int Below(int64_t bound);
  int Between(int least, int most) { return least + Below(std::max(1, most - least + 1)); }
  // Small scenarios stay near `least`.
  int Sized(int least, int most) {
    return Between(least, least + ((most - least) * size_ + 99) / 100);
  }
  bool Chance(int percent) { return Below(100) >= 100 - percent; }
  // Each feature is on in half of all scenarios, so that some have none of it and some much.
  bool Has(std::string_view feature) const;
  bool Sometimes(std::string_view feature, int percent) { return Has(feature) && Chance(percent); }
  bool MakesMistake(int percent = 15) {
    return Has("mistakes") && Sometimes("more mistakes", percent);
  }
  template <typename T>
  T Pick(std::initializer_list<T> list) {
    return list.begin()[Below(list.size())];
  }
  template <typename T>
  T Pick(const std::vector<T>& list) {
    return list[Below(std::ssize(list))];
  }
  // Each of the list in turn, so that none is left out by chance.
  template <typename T>
  const T& InTurn(const std::vector<T>& list) const {
    return list[turn_ % list.size()];
  }
  std::vector<int> Shuffled(std::vector<int> list);
  // `parts` numbers whose product is `whole`.
  Shape Factors(int64_t whole, int parts);
  // "true" or nothing, for a member.
  std::string Flag(int percent = 50) { return Chance(percent) ? "true" : ""; }

  // For a scenario that holds many independent ops: up to `count` blank drafts, one for each op.
  // `suits` writes a trial of one, and says whether to take it. Each part is a single choice of
  // this draft, so shrinking drops it whole. A part makes no mistakes, since a refusal would hide
  // the other parts, and its tensors are neither long nor empty.
  std::vector<Draft> Parts(int count, const std::function<bool(Draft&)>& suits);

  const BackendScope& scope() const { return scope_; }
  bool Allows(std::string_view op) const;
  // Whether what is written so far keeps to the scope.
  bool IsInScope() const;
  // One of these that the scope allows. Where it allows none, the first.
  DType PickDType(const std::vector<DType>& dtypes);
  DType AnyDType();
  std::string TensorOf(DType dtype, const Shape& shape, Values values = Values::kExact);
  // `risky` in some scenarios, and else exact values.
  Values Perhaps(Values risky) const { return Has("corner values") ? risky : Values::kExact; }
  // Of an ordinary tensor.
  int64_t max_elements() const { return std::min<int64_t>(scope_.max_elements.value_or(512), 512); }
  // Each size is from 1 to 4.
  Shape Sizes(int rank);
  // The same, but now and then one dimension is empty or long.
  Shape AnyShape(int least_rank, int most_rank);
  // Makes one dimension a power of two, or next to one, by whole multiples of its size. The tensor
  // stays within the scope's limit, and `copies` of it within that of a step.
  void Lengthen(Shape& shape, size_t dimension, int64_t copies = 1);
  int MostDevices(int usual) const { return std::min(usual, scope_.max_devices.value_or(usual)); }
  int MostNodes(int usual) const { return std::min(usual, scope_.max_nodes.value_or(usual)); }

  // Takes this topology, unless the user has given one.
  void Use(std::string json);
  const Topology& topology() const { return machine_->topology; }
  int count() const { return static_cast<int>(topology().numbered().size()); }

  void AddNode(const Members& node) { nodes_.push_back(ObjectOf(node)); }
  void AddFunction(const Members& function) { functions_.push_back(ObjectOf(function)); }
  void AddNodesOf(const Draft& part);
  int node_count() const { return static_cast<int>(nodes_.size()); }
  void ShuffleNodes();
  void AddStep(const char* kind, Members step);
  std::string Finish(const std::string& name) const;
  const std::vector<int>& choices() const { return made_; }

 private:
  uint64_t seed_;
  int64_t turn_;
  const BackendScope& scope_;
  std::optional<FixedMachine> machine_;
  const std::vector<int>* replayed_;
  RandomStream random_;
  // In percent.
  int size_;
  bool is_part_ = false;
  std::vector<int> made_;
  std::vector<std::string> nodes_;
  std::vector<std::string> functions_;
  std::vector<std::string> steps_;
};

// Hosts with devices of several types, and often odd numbers.
void UseHosts(Draft& draft, bool only_cpus_and_gpus);
// At most `most`. Returns x, y, z and core of each TPU.
std::vector<std::vector<int>> UseTpus(Draft& draft, int most);
// A name for some of the topology's devices, in any of its spellings, or now and then for none.
std::string DrawDeviceName(Draft& draft);

void DraftDeviceName(Draft& draft);
void DraftDevices(Draft& draft);
void DraftPickXlaDevice(Draft& draft);
void DraftPlace(Draft& draft);
void DraftPartition(Draft& draft);
void DraftCluster(Draft& draft);
void DraftLayout(Draft& draft);
void DraftReplicate(Draft& draft);
void DraftTpuRewrite(Draft& draft);
void DraftAssignCores(Draft& draft);
void DraftPlanCores(Draft& draft);
void DraftMesh(Draft& draft);
void DraftShard(Draft& draft);
void DraftReshard(Draft& draft);
void DraftShardByPlacements(Draft& draft);
void DraftReshardByPlacements(Draft& draft);
void DraftCollective(Draft& draft);
void DraftGraphRun(Draft& draft);
void DraftKernel(Draft& draft);
void DraftManyKernels(Draft& draft);
void DraftControlFlow(Draft& draft);
void DraftModule(Draft& draft);
void DraftLongModule(Draft& draft);
void DraftPrograms(Draft& draft);

}  // namespace podsim
