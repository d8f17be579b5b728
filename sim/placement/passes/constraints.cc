#include "podsim/sim/placement/passes/constraints.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

using KernelSet = ConstraintTable::KernelSet;

bool HasPriorities(const KernelSet& set) {
  return std::any_of(set.begin(), set.end(), [](const auto& kernel) { return kernel.second != 0; });
}

std::vector<int> TypesByPriority(const KernelSet& set) {
  std::vector<int> types;
  for (const auto& [type, priority] : set) types.push_back(type);
  std::stable_sort(types.begin(), types.end(), [&](int a, int b) { return set.at(a) > set.at(b); });
  return types;
}

KernelSet SharedPart(KernelSet set, const KernelSet& other) {
  std::erase_if(set, [&](const auto& kernel) { return !other.contains(kernel.first); });
  return set;
}

}  // namespace

bool IsXlaType(std::string_view type) {
  return type == "TPU" || type == "XLA_CPU" || type == "XLA_GPU";
}

ConstraintTable::ConstraintTable(const Topology& topology, bool soft,
                                 std::optional<int> default_device)
    : topology_(topology), soft_(soft), default_device_(default_device) {
  std::set<std::string> present;
  for (const DeviceSpec& device : topology.devices()) present.insert(device.type());
  types_.assign(present.begin(), present.end());
  std::stable_sort(types_.begin(), types_.end(), [&](const auto& a, const auto& b) {
    return topology.TypePriority(a) > topology.TypePriority(b);
  });
  for (const DeviceSpec& device : topology.devices()) {
    const auto type = std::find(types_.begin(), types_.end(), device.type());
    type_of_.push_back(static_cast<int>(type - types_.begin()));
  }
  Intern(DeviceName());
}

int ConstraintTable::Intern(const DeviceName& name) {
  const auto [entry, is_new] = name_numbers_.try_emplace(name, names_.size());
  if (is_new) names_.push_back(name);
  return entry->second;
}

int ConstraintTable::Intern(const KernelSet& set) {
  const auto [entry, is_new] = kernel_numbers_.try_emplace(set, kernel_sets_.size());
  if (is_new) kernel_sets_.push_back(set);
  return entry->second;
}

std::optional<int> ConstraintTable::Merge(int a, int b, bool soft) {
  if (a == b || a == 0 || b == 0) return std::max(a, b);
  const absl::StatusOr<DeviceName> merged = MergeDeviceNames(name(a), name(b), soft);
  return merged.ok() ? std::optional(Intern(*merged)) : std::nullopt;
}

int ConstraintTable::Override(int name, int by) {
  return by == 0 || by == name ? name : Intern(names_[name].OverriddenBy(names_[by]));
}

// A type has its own kernels, and those of the type that it is like.
template <typename PriorityOn>
int ConstraintTable::Collect(const PriorityOn& priority_on) {
  const auto& declared = topology_.spec().device_types;
  KernelSet set;
  for (int position = 0; position < std::ssize(types_); ++position) {
    for (std::string_view type = types_[position]; !type.empty();) {
      if (const std::optional<int> priority = priority_on(type)) set.emplace(position, *priority);
      const auto entry = declared.find(type);
      type = entry == declared.end() ? std::string_view() : entry->second.like;
    }
  }
  return Intern(set);
}

int ConstraintTable::KernelsOf(const Signature& signature) {
  return Collect([&](std::string_view type) { return signature.KernelPriority(type); });
}

int ConstraintTable::KernelsOf(const std::vector<std::string>& listed) {
  return Collect([&](std::string_view type) {
    const auto names_it = [&](const std::string& entry) { return EqualsIgnoringCase(entry, type); };
    return std::any_of(listed.begin(), listed.end(), names_it) ? std::optional(0) : std::nullopt;
  });
}

// TensorFlow takes the default device's host for its own, and knows the kernels of no other.
int ConstraintTable::RemoteKernels(int request, const OpDef* op) {
  const DeviceName& asked = name(request);
  const bool is_remote =
      default_device_ && !asked.Host().Matches(topology_.device(*default_device_).name);
  const bool has_other_dtypes =
      op != nullptr && std::ranges::any_of(op->kernels, [&](const OpDef::Kernel& kernel) {
        return kernel.device_type == "DEFAULT" ||
               std::ranges::count(types_, kernel.device_type) > 0;
      });
  if (!is_remote || has_other_dtypes) return Intern(KernelSet());
  return asked.type ? KernelsOf(std::vector{*asked.type}) : KernelsOf(types_);
}

int ConstraintTable::Intersect(int a, int b) {
  if (a == b) return a;
  KernelSet ours = SharedPart(kernels(a), kernels(b));
  const KernelSet theirs = SharedPart(kernels(b), kernels(a));
  if (!HasPriorities(ours)) return Intern(theirs);
  // Priorities that disagree cancel.
  if (HasPriorities(theirs) && TypesByPriority(ours) != TypesByPriority(theirs)) {
    for (auto& [type, priority] : ours) priority = 0;
  }
  return Intern(ours);
}

template <typename Keep>
int ConstraintTable::Narrow(int set, const Keep& keep) {
  KernelSet kept = kernels(set);
  std::erase_if(kept, [&](const auto& kernel) { return !keep(types_[kernel.first]); });
  return kept.empty() ? set : Intern(kept);
}

int ConstraintTable::OnlyCpu(int set) {
  return Narrow(set, [](std::string_view type) { return type == "CPU"; });
}

int ConstraintTable::WithoutUnaskedXla(const Constraint& constraint) {
  if (IsXlaType(name(constraint.request).type.value_or(""))) return constraint.kernels;
  return Narrow(constraint.kernels, [](std::string_view type) { return !IsXlaType(type); });
}

std::string ConstraintTable::KernelNames(int set) const {
  std::vector<std::string_view> names;
  for (const auto& [type, priority] : kernels(set)) names.emplace_back(types_[type]);
  return Join(names);
}

Candidates ConstraintTable::Search(int request, int set) const {
  Candidates found{.name = request, .kernels = set};
  // The least wins: the default device, then the kernel's priority, the type's, and the name.
  const auto rank = [&](int device) {
    return std::tuple(device != default_device_, -int64_t{kernels(set).at(type_of_[device])},
                      -int64_t{topology_.TypePriority(types_[type_of_[device]])},
                      std::string_view(topology_.full_name(device)));
  };
  for (const int device : topology_.Match(name(request))) {
    if (!kernels(set).contains(type_of_[device])) continue;
    if (found.count == 0 || rank(device) < rank(found.best)) found.best = device;
    ++found.count;
  }
  return found;
}

Candidates ConstraintTable::CandidatesOf(const Constraint& constraint) {
  if (const auto known = candidates_.find(constraint); known != candidates_.end()) {
    return known->second;
  }
  const int set = WithoutUnaskedXla(constraint);
  Candidates found = Search(constraint.request, set);
  if (soft_ && found.count == 0) {
    // Soft placement keeps the host, and lets the device go: first what is not pinned, then all.
    const int host = Intern(name(constraint.request).Host());
    found = Search(Override(host, constraint.pin), set);
    if (found.count == 0) found = Search(host, set);
  }
  candidates_[constraint] = found;
  return found;
}

bool ConstraintTable::Includes(const Candidates& candidates, int device) const {
  return device >= 0 && kernels(candidates.kernels).contains(type_of_[device]) &&
         name(candidates.name).Matches(topology_.device(device).name);
}

}  // namespace podsim
