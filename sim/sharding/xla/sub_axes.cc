// Each axis is cut wherever a reference begins or ends, counted in pre-sizes. The pieces between
// the cuts become the axes of a new mesh, in which every reference is a run of whole axes.

#include "podsim/sim/sharding/xla/sub_axes.h"

#include <map>
#include <set>

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/sharding/xla/device_text.h"

namespace podsim {
namespace {

// By axis. Each has a cut at 1 and at its size.
std::map<std::string, std::set<int64_t>> FindCuts(const DeviceMesh& mesh,
                                                  const std::vector<AxisRefs>& lists) {
  std::map<std::string, std::set<int64_t>> cuts;
  for (size_t i = 0; i < mesh.axes.size(); ++i) cuts[mesh.axes[i]] = {1, mesh.shape[i]};
  for (const AxisRefs& refs : lists) {
    for (const AxisRef& ref : refs) {
      if (!cuts.contains(ref.name))
        throw BadInput(Unknown("mesh axis", ref.name, {mesh.axes.begin(), mesh.axes.end()}));
      if (ref.size) cuts[ref.name].insert({ref.pre_size, ref.pre_size * *ref.size});
    }
  }
  return cuts;
}

// Adds the pieces of one axis to the mesh, and returns their names by pre-size.
std::map<int64_t, std::string> AddSubAxes(const std::string& axis, int64_t axis_size,
                                          const std::set<int64_t>& cuts, DeviceMesh& mesh) {
  const bool stays_whole = cuts.size() <= 2;
  std::map<int64_t, std::string> names;
  int64_t pre_size = 1;
  for (const int64_t cut : cuts) {
    const bool divides = cut != 0 && cut % pre_size == 0 && cut <= axis_size;
    if (!divides) {
      throw BadInput(
          Cat("the parts of the axis ", Quoted(axis), " do not divide its size of ", axis_size));
    }
    if (cut == 1 && axis_size > 1) continue;
    const int64_t size = cut / pre_size;
    names[pre_size] = stays_whole ? axis : Cat(axis, ":(", pre_size, ")", size);
    mesh.axes.push_back(names[pre_size]);
    mesh.shape.push_back(size);
    pre_size = cut;
  }
  return names;
}

bool Covers(const AxisRef& ref, int64_t pre_size) {
  return pre_size >= ref.pre_size && (!ref.size || pre_size < ref.pre_size * *ref.size);
}

}  // namespace

SplitMesh SplitIntoSubAxes(const DeviceMesh& mesh, const std::vector<AxisRefs>& lists) {
  // This checks the mesh.
  ValueOrBadInput(mesh.GroupsAlong({}));
  const std::map<std::string, std::set<int64_t>> cuts = FindCuts(mesh, lists);
  SplitMesh split{.mesh = {.device_ids = mesh.device_ids}};
  std::map<std::string, std::map<int64_t, std::string>> sub_axes;
  for (size_t i = 0; i < mesh.axes.size(); ++i) {
    const std::string& axis = mesh.axes[i];
    sub_axes[axis] = AddSubAxes(axis, mesh.shape[i], cuts.at(axis), split.mesh);
  }
  for (const AxisRefs& refs : lists) {
    std::vector<std::string>& names = split.spec.emplace_back();
    for (const AxisRef& ref : refs) {
      for (const auto& [pre_size, name] : sub_axes[ref.name]) {
        if (Covers(ref, pre_size)) names.push_back(name);
      }
    }
  }
  return split;
}

}  // namespace podsim
