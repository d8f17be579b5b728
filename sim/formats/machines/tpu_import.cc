#include "podsim/sim/formats/machines/tpu_import.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/support/printout.h"
#include "podsim/sim/topology/hardware/tpu_generations.h"
#include "podsim/sim/topology/hardware/twisted_torus.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {
namespace {

// Chips along x, y and z, and devices on a chip.
using Box = std::array<int, 4>;
constexpr size_t kCoreAxis = 3;

// The smallest box around the TPUs, which each slice must fill.
Box FilledBox(const std::vector<ListedTpu>& tpus, const Printout& printout) {
  std::map<int, std::set<Box>> places;
  Box box = {1, 1, 1, 1};
  for (const ListedTpu& tpu : tpus) {
    const Box at = {tpu.chip[0], tpu.chip[1], tpu.chip[2], tpu.core};
    const bool is_free = places[tpu.slice].insert(at).second;
    if (!is_free) {
      printout.Fail(
          0,
          Cat("two TPUs of one slice are core ", tpu.core, " of the chip at ", Bracketed(tpu.chip),
              "; the file may mix several machines, or leave out the slices' numbers"));
    }
    for (size_t axis = 0; axis < box.size(); ++axis) box[axis] = std::max(box[axis], at[axis] + 1);
  }
  for (const auto& [slice, taken] : places) {
    if (std::ssize(taken) == Product(box)) continue;
    printout.Fail(0, Cat("the TPUs' coords span ", box[0], "x", box[1], "x", box[2],
                         " chips, which have ", Product(box), " devices, but only ", taken.size(),
                         " are listed", places.size() > 1 ? Cat(" for slice ", slice) : "",
                         ". The printout may be cut short, or lack some host's line."));
  }
  return box;
}

// Why the box cannot be a slice of the generation. Empty if it can.
std::string Misfit(const Box& box, const TpuGeneration& generation, bool may_split_megacore) {
  const bool is_split = may_split_megacore && box[kCoreAxis] == generation.cores_per_chip;
  if (box[kCoreAxis] != generation.devices_per_chip && !is_split) {
    return Cat("this slice has ", Counted(box[kCoreAxis], "device"), " a chip, but TPU ",
               generation.names[0], " has ", generation.devices_per_chip);
  }
  if (box[2] > 1 && generation.most_cubes == 0)
    return Cat("this slice is 3D, but those of TPU ", generation.names[0], " are flat");
  return "";
}

const TpuGeneration& NamedGeneration(const Box& box, const Printout& printout) {
  const std::string name = Lower(*printout.options().tpu);
  std::vector<std::string_view> known;
  for (const TpuGeneration& generation : TpuGenerations()) {
    known.emplace_back(generation.names[0]);
    if (std::ranges::count(generation.names, name) == 0 && GenerationOfKind(name) != &generation)
      continue;
    const std::string misfit = Misfit(box, generation, /*may_split_megacore=*/true);
    if (!misfit.empty()) printout.Fail(0, misfit);
    return generation;
  }
  printout.Fail(0, Unknown("TPU generation", name, known));
}

// No file names the generation. If several fit, the one with the least memory stands in.
const TpuGeneration& ChooseGeneration(const Box& box, bool may_split_megacore, Printout& printout) {
  if (printout.options().tpu) return NamedGeneration(box, printout);
  std::vector<const TpuGeneration*> fitting;
  for (const TpuGeneration& generation : TpuGenerations()) {
    if (Misfit(box, generation, may_split_megacore).empty()) fitting.push_back(&generation);
  }
  if (fitting.empty()) printout.Fail(0, Cat("no TPU has ", box[kCoreAxis], " devices a chip"));
  const auto lacks_the_shape = [&](const TpuGeneration* generation) {
    return !generation->FindSlice(Cat(box[0], "x", box[1], "x", box[2])).ok();
  };
  if (!std::ranges::all_of(fitting, lacks_the_shape)) std::erase_if(fitting, lacks_the_shape);
  const TpuGeneration& smallest = *std::ranges::min(
      fitting, {}, [](const TpuGeneration* generation) { return *generation->device.memory; });
  if (fitting.size() == 1) {
    printout.Assume(Cat("The TPUs are taken to be ", smallest.names[0],
                        ", the one known generation that fits. Set 'tpu' to change that."));
    return smallest;
  }
  std::vector<std::string> kinds;
  for (const TpuGeneration* generation : fitting) kinds.push_back(generation->kinds[0]);
  printout.LeaveOpen(std::move(kinds), smallest.names[0]);
  return smallest;
}

}  // namespace

TopologySpec SlicesOf(const std::vector<ListedTpu>& tpus, bool may_split_megacore,
                      Printout& printout) {
  const Box box = FilledBox(tpus, printout);
  const TpuGeneration& generation = ChooseGeneration(box, may_split_megacore, printout);
  if (!printout.options().twisted && TwistedTorus::OfShape({box[0], box[1], box[2]}))
    printout.Assume("The slice is taken to be a plain torus. Set 'twisted' if it is twisted.");
  // Where a chip's two cores are shown apart that are usually one device, each has half.
  DeviceFigures figures;
  if (const DeviceFigures& whole = generation.device;
      box[kCoreAxis] > generation.devices_per_chip) {
    figures = {.memory = *whole.memory / 2,
               .reserved = whole.reserved.value_or(0) / 2,
               .flops = *whole.flops / 2,
               .memory_bandwidth = *whole.memory_bandwidth / 2};
  }
  TopologySpec spec;
  int task = -1;
  int number = 0;
  for (const ListedTpu& tpu : tpus) {
    if (tpu.host != task) {
      task = tpu.host;
      number = 0;
      for (const char* type : {"CPU", "TPU_SYSTEM"})
        spec.devices.push_back({.name = {"worker", 0, task, type, 0}});
    }
    spec.devices.push_back({.name = {"worker", 0, task, "TPU", number},
                            .id = tpu.id,
                            .kind = generation.kinds[0],
                            .coords = {tpu.chip.begin(), tpu.chip.end()},
                            .core_on_chip = tpu.core,
                            .slice = tpu.slice,
                            .figures = figures});
    ++number;
  }
  return spec;
}

}  // namespace podsim
