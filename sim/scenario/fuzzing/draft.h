// A generated scenario in the making, and the random choices that decide it.
//
// A choice of 0 is always the simplest, so that a scenario shrinks when its choices do. Compilers
// evaluate a call's arguments in different orders: make at most one choice among them, or use
// braces.
#pragma once

#include "podsim/sim/base/json/fields.h"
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

class Draft {
 public:
  // With `choices`, those are made, and after them 0s. The seed still decides size and features.
  Draft(uint64_t seed, const BackendScope& scope, const std::optional<FixedMachine>& machine,
        const std::vector<int>* choices);

  int Below(int64_t bound);
  int Between(int least, int most) { return least + Below(std::max(1, most - least + 1)); }
  // Small scenarios stay near `least`.
  int Sized(int least, int most) {
    return Between(least, least + ((most - least) * size_ + 99) / 100);
  }
  bool Chance(int percent) { return Below(100) >= 100 - percent; }
  // Each feature is on in half of all scenarios, so that some have none of it and some much.
  bool Has(std::string_view feature) const { return Mix(seed_, feature) % 2 == 0; }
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
  std::vector<int> Shuffled(std::vector<int> list);
  // `parts` numbers whose product is `whole`.
  Shape Factors(int64_t whole, int parts);
  // "true" or nothing, for a member.
  std::string Flag(int percent = 50) { return Chance(percent) ? "true" : ""; }

  const BackendScope& scope() const { return scope_; }
  bool Allows(std::string_view op) const;
  // One of these that the scope allows. Where it allows none, the first.
  DType PickDType(const std::vector<DType>& dtypes);
  DType AnyDType();
  // Small values, which for floats are multiples of 1/4, or with `rough` any.
  std::string TensorOf(DType dtype, const Shape& shape, bool rough = false);
  int64_t max_elements() const { return scope_.max_elements.value_or(512); }
  int MostDevices(int usual) const { return std::min(usual, scope_.max_devices.value_or(usual)); }
  int MostNodes(int usual) const { return std::min(usual, scope_.max_nodes.value_or(usual)); }

  // Takes this topology, unless the user has given one.
  void Use(std::string json);
  const Topology& topology() const { return machine_->topology; }
  int count() const { return static_cast<int>(topology().numbered().size()); }

  void AddNode(const Members& node) { nodes_.push_back(ObjectOf(node)); }
  void ShuffleNodes();
  void AddStep(const char* kind, Members step);
  std::string Finish(const std::string& name) const;
  const std::vector<int>& choices() const { return made_; }

 private:
  uint64_t seed_;
  const BackendScope& scope_;
  std::optional<FixedMachine> machine_;
  const std::vector<int>* replayed_;
  RandomStream random_;
  // In percent.
  int size_;
  std::vector<int> made_;
  std::vector<std::string> nodes_;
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
void DraftCollective(Draft& draft);
void DraftGraphRun(Draft& draft);
void DraftPrograms(Draft& draft);

}  // namespace podsim
