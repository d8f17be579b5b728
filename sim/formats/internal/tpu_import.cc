#include "podsim/sim/formats/internal/tpu_import.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "podsim/sim/base/internal/arithmetic.h"
#include "podsim/sim/base/internal/text.h"
#include "podsim/sim/formats/internal/printout.h"
#include "podsim/sim/topology/internal/tpu_generations.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {
namespace {

// Chips along x, y and z, and devices on a chip.
using Box = std::array<int, 4>;

Box CheckBoxes(const std::vector<ListedTpu>& tpus, const Printout& printout) {
  std::map<int, std::set<Box>> places;
  Box box = {1, 1, 1, 1};
  for (const ListedTpu& tpu : tpus) {
    const Box at = {tpu.chip[0], tpu.chip[1], tpu.chip[2], tpu.core};
    if (!places[tpu.slice].insert(at).second) {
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

const TpuGeneration& ChooseGeneration(const Box& box, Printout& printout) {
  const bool is_flat = box[2] == 1;
  const char* guess = is_flat ? "v5e" : "v5p";
  if (box[3] > 1) guess = is_flat ? "v3" : "7x";
  const std::string name = Lower(printout.options().tpu.value_or(guess));
  if (!printout.options().tpu) {
    printout.Assume(Cat("The TPUs are taken to be ", guess,
                        ": the file names no generation, and shows a ", is_flat ? "flat" : "3D",
                        " slice with ", Counted(box[3], "device"),
                        " a chip. Set 'tpu' to change that."));
  }
  std::vector<std::string_view> known;
  for (const TpuGeneration& generation : TpuGenerations()) {
    known.emplace_back(generation.names[0]);
    if (std::count(generation.names.begin(), generation.names.end(), name) == 0 &&
        GenerationOfKind(name) != &generation)
      continue;
    if (box[3] != generation.devices_per_chip && box[3] != generation.cores_per_chip) {
      printout.Fail(0, Cat("this slice has ", Counted(box[3], "device"), " a chip, but TPU ", name,
                           " has ", generation.devices_per_chip));
    }
    if (!is_flat && generation.most_cubes == 0)
      printout.Fail(0, Cat("this slice is 3D, but those of TPU ", name, " are flat"));
    return generation;
  }
  printout.Fail(0, Unknown("TPU generation", name, known));
}

}  // namespace

TopologySpec SlicesOf(const std::vector<ListedTpu>& tpus, Printout& printout) {
  const Box box = CheckBoxes(tpus, printout);
  const TpuGeneration& generation = ChooseGeneration(box, printout);
  // Where a chip's two cores are shown apart that are usually one device, each has half.
  DeviceFigures figures;
  if (const DeviceFigures& whole = generation.device; box[3] > generation.devices_per_chip) {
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
    spec.devices.push_back({.name = {"worker", 0, task, "TPU", number++},
                            .id = tpu.id,
                            .kind = generation.kinds[0],
                            .coords = {tpu.chip.begin(), tpu.chip.end()},
                            .core_on_chip = tpu.core,
                            .slice = tpu.slice,
                            .figures = figures});
  }
  return spec;
}

}  // namespace podsim
