// What a node, or a group of nodes, demands of its device. Names and kernel sets are interned, so
// that a million nodes compare as small integers.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"

#include "podsim/sim/model/graphs/signature.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

struct Constraint {
  // Names; 0 is the empty one. The request has every field of the pin, which soft merging keeps.
  int request = 0;
  int pin = 0;
  int kernels = 0;

  bool operator==(const Constraint&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const Constraint& c) {
    return H::combine(std::move(state), c.request, c.pin, c.kernels);
  }
};

// The devices that meet a constraint.
struct Candidates {
  // The request, or what soft placement left of it.
  int name = 0;
  int kernels = 0;
  // The preferred one, or -1 if there are none.
  int best = -1;
  int count = 0;
};

class ConstraintTable {
 public:
  // Kernel priorities, by position in types().
  using KernelSet = std::map<int, int>;

  ConstraintTable(const Topology& topology, bool soft, std::optional<int> default_device);

  const Topology& topology() const { return topology_; }
  bool soft() const { return soft_; }
  std::optional<int> default_device() const { return default_device_; }
  // The device types that are present, the preferred first.
  const std::vector<std::string>& types() const { return types_; }
  int type_of(int device) const { return type_of_[device]; }

  int Intern(const DeviceName& name);
  const DeviceName& name(int number) const { return names_[number]; }
  // Empty on a clash.
  std::optional<int> Merge(int a, int b, bool soft);
  int Override(int name, int by);

  int KernelsOf(const Signature& signature);
  int KernelsOf(const std::vector<std::string>& listed);
  // For a node that has none, by `op` or else by its list: those that its host is trusted to have.
  int RemoteKernels(int request, const OpDef* op);
  const KernelSet& kernels(int number) const { return kernel_sets_[number]; }
  int Intersect(int a, int b);
  // These two leave a set as it is where nothing would remain.
  int OnlyCpu(int set);
  int WithoutUnaskedXla(const Constraint& constraint);
  // "CPU, GPU"
  std::string KernelNames(int set) const;

  Candidates CandidatesOf(const Constraint& constraint);
  bool Includes(const Candidates& candidates, int device) const;

 private:
  int Intern(const KernelSet& set);
  template <typename PriorityOn>
  int Collect(const PriorityOn& priority_on);
  template <typename Keep>
  int Narrow(int set, const Keep& keep);
  Candidates Search(int request, int set) const;

  const Topology& topology_;
  bool soft_;
  std::optional<int> default_device_;
  std::vector<std::string> types_;
  std::vector<int> type_of_;
  std::vector<DeviceName> names_;
  absl::flat_hash_map<DeviceName, int> name_numbers_;
  std::vector<KernelSet> kernel_sets_;
  std::map<KernelSet, int> kernel_numbers_;
  absl::flat_hash_map<Constraint, Candidates> candidates_;
};

// TensorFlow uses these only for a node that asks for one, or can run nowhere else.
bool IsXlaType(std::string_view type);

}  // namespace podsim
