#include "podsim/sim/topology/hardware/presets.h"

#include <algorithm>

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/topology/hardware/default_network.h"
#include "podsim/sim/topology/hardware/gpu_host.h"
#include "podsim/sim/topology/hardware/tpu_generations.h"

namespace podsim {
namespace {

constexpr size_t kMostTorusDimensions = 6;
constexpr double kIdealBandwidth = 100e9;
constexpr int kChipsInCube = 4 * 4 * 4;
// The chips of one host, in a slice of several.
constexpr SliceShape kChipsOfHost = {2, 2, 1};
// Besides its TPUs, a host has a CPU and a TPU_SYSTEM.
constexpr int kOtherDevicesOfHost = 2;

DeviceSpec Worker(int task, const char* type, int number) {
  return {.name = {"worker", 0, task, type, number}};
}

// The generation that the name starts with, and the size after it.
std::pair<const TpuGeneration*, std::string_view> SplitTpuName(std::string_view name) {
  Consume(name, "tpu-");
  Consume(name, "tpu");
  const size_t dash = name.find('-');
  for (const TpuGeneration& generation : TpuGenerations()) {
    const auto& names = generation.names;
    if (std::count(names.begin(), names.end(), name.substr(0, dash)) > 0) {
      return {&generation, dash == std::string_view::npos ? "" : name.substr(dash + 1)};
    }
  }
  return {};
}

class PresetMaker {
 public:
  PresetMaker(Json name, const PresetParameters& parameters, std::optional<Json> object)
      : name_(name), parameters_(parameters), object_(object) {}

  TopologySpec Make() && {
    spec_.name = Lower(Trim(name_.AsString()));
    const std::string_view name = spec_.name;
    if (name.starts_with("cpu-") || name.starts_with("gpu-")) {
      MakeOneHost(name.starts_with("gpu-"), name.substr(name.find('-') + 1));
    } else if (name == "torus") {
      MakeTorus();
    } else if (name == "switch") {
      MakeSwitch();
    } else if (const GpuMachine* machine = GpuCatalog::Get().Machine(name)) {
      TakesOnly({"hosts", "gpu", "network", "oversubscription", "hosts_per_leaf", "nic_bandwidth"});
      try {
        return MakeGpuMachine(*machine, parameters_);
      } catch (const BadInput& error) {
        name_.Fail(error.problem());
      }
    } else if (const auto [generation, size] = SplitTpuName(name); generation != nullptr) {
      MakeTpuSlices(*generation, size);
    } else {
      FailUnknown();
    }
    return std::move(spec_);
  }

 private:
  [[noreturn]] void FailUnknown() const {
    std::vector<std::string> families;
    for (auto& [family, description] : ListPresets()) families.push_back(std::move(family));
    name_.Fail(Cat("unknown preset ", Quoted(name_.AsString()), ". Presets: ", Join(families), ".",
                   DidYouMean(spec_.name, {families.begin(), families.end()})));
  }

  void TakesOnly(const std::vector<std::string_view>& keys) const {
    if (object_) RequireOnlyParameters(*object_, keys, Cat("the preset ", Quoted(spec_.name)));
  }

  template <typename T>
  const T& Need(const std::optional<T>& parameter, std::string_view key) const {
    if (parameter) return *parameter;
    name_.Fail(Cat("the preset ", Quoted(spec_.name), " needs ", Quoted(key), R"(: {"preset": ")",
                   spec_.name, R"(", ")", key, R"(": ...})"));
  }

  void Reserve(int64_t devices) {
    if (devices > limits::kDevices) {
      name_.Fail(Cat("that is more devices than the limit of ", limits::kDevices));
    }
    spec_.devices.reserve(devices);
  }

  void MakeOneHost(bool has_gpus, std::string_view size) {
    TakesOnly({});
    const int64_t count = ParseInt(size).value_or(-1);
    if (count < (has_gpus ? 0 : 1)) name_.FailExpecting("a count of devices after the dash");
    Reserve(count);
    if (has_gpus) {
      spec_.ordering = Ordering::kNccl;
      spec_.devices.push_back({.name = {.type = "CPU", .id = 0}});
    }
    for (int i = 0; i < count; ++i) {
      spec_.devices.push_back({.name = {.type = has_gpus ? "GPU" : "CPU", .id = i}});
    }
  }

  // Each is a host of its own, with no overheads.
  DeviceSpec& AddIdealDevice(const char* type) {
    DeviceSpec device = Worker(static_cast<int>(spec_.devices.size()), type, 0);
    device.figures = {.alignment = 1, .tile_padding = false, .launch_overhead = Duration(0)};
    return spec_.devices.emplace_back(std::move(device));
  }

  void AddIdealLink(int from, int to) {
    spec_.links->push_back({from, to, parameters_.bandwidth.value_or(kIdealBandwidth),
                            parameters_.latency.value_or(std::chrono::microseconds(1))});
  }

  void MakeTorus() {
    TakesOnly({"dims", "bandwidth", "latency"});
    const std::vector<int>& dims = Need(parameters_.dims, "dims");
    if (dims.empty() || dims.size() > kMostTorusDimensions) {
      (*object_)["dims"].FailExpecting(Cat("1 to ", kMostTorusDimensions, " sizes"));
    }
    const int64_t count = Product(dims);
    Reserve(count);
    spec_.links.emplace();
    spec_.routing = Routing::kDimensionOrder;
    for (int id = 0; id < count; ++id) {
      DeviceSpec& device = AddIdealDevice("TPU");
      int stride = 1;
      for (const int size : dims) {
        const int position = id / stride % size;
        device.coords.push_back(position);
        // Two devices make a line, not a ring with two links.
        if (position + 1 < size) {
          AddIdealLink(id, id + stride);
        } else if (size > 2) {
          AddIdealLink(id, id - (position * stride));
        }
        stride *= size;
      }
    }
    Append(spec_.name, " ", Join(dims, "x"));
  }

  void MakeSwitch() {
    TakesOnly({"count", "bandwidth", "latency"});
    const int count = Need(parameters_.count, "count");
    Reserve(count);
    for (int id = 0; id < count; ++id) AddIdealDevice("GPU");
    const int hub = AddSwitch(spec_, "switch");
    spec_.links.emplace();
    for (int id = 0; id < count; ++id) AddIdealLink(id, hub);
    Append(spec_.name, " of ", count);
  }

  void MakeTpuSlices(const TpuGeneration& generation, std::string_view size) {
    TakesOnly({"slices"});
    // Cloud spells such a shape 4x4x8_twisted.
    constexpr std::string_view kTwisted = "_twisted";
    spec_.twisted = size.ends_with(kTwisted);
    if (spec_.twisted) size.remove_suffix(kTwisted.size());
    const absl::StatusOr<SliceShape> shape = generation.FindSlice(size);
    if (!shape.ok()) name_.Fail(ToStd(shape.status().message()));
    spec_.collectives = generation.LibraryModel();
    const int64_t chips = Product(*shape);
    const SliceShape host = chips <= generation.most_chips_on_one_host ? *shape : kChipsOfHost;
    const int slices = parameters_.slices.value_or(1);
    Reserve(slices * ((chips * generation.devices_per_chip) +
                      (kOtherDevicesOfHost * chips / Product(host))));
    int task = 0;
    for (int slice = 0; slice < slices; ++slice) {
      for (int z = 0; z < (*shape)[2]; ++z) {
        for (int y = 0; y < (*shape)[1]; y += host[1]) {
          for (int x = 0; x < (*shape)[0]; x += host[0]) {
            AddTpuHost(generation, *shape, host, {x, y, z}, slice, task);
            ++task;
          }
        }
      }
    }
  }

  void AddTpuHost(const TpuGeneration& generation, const SliceShape& shape, const SliceShape& host,
                  const SliceShape& corner, int slice, int task) {
    spec_.devices.push_back(Worker(task, "CPU", 0));
    spec_.devices.push_back(Worker(task, "TPU_SYSTEM", 0));
    int number = 0;
    for (int y = corner[1]; y < corner[1] + host[1]; ++y) {
      for (int x = corner[0]; x < corner[0] + host[0]; ++x) {
        const int chip = x + (shape[0] * (y + (shape[1] * (corner[2] + (shape[2] * slice)))));
        for (int core = 0; core < generation.devices_per_chip; ++core) {
          DeviceSpec& tpu = spec_.devices.emplace_back(Worker(task, "TPU", number));
          ++number;
          tpu.id = core + (generation.devices_per_chip * chip);
          tpu.kind = generation.kinds[0];
          tpu.coords = {x, y, corner[2]};
          tpu.core_on_chip = core;
          tpu.slice = slice;
        }
      }
    }
  }

  Json name_;
  const PresetParameters& parameters_;
  std::optional<Json> object_;
  TopologySpec spec_;
};

}  // namespace

void RequireOnlyParameters(Json object, const std::vector<std::string_view>& keys,
                           std::string_view owner) {
  for (const std::string_view key :
       {"slices", "dims", "count", "bandwidth", "latency", "hosts", "gpu", "tpu", "network",
        "oversubscription", "hosts_per_leaf", "nic_bandwidth", "nvswitch", "gpus_per_task"}) {
    const std::optional<Json> given = object.Find(key);
    const bool is_host_list = given && key == "hosts" && given->is_array();
    if (!given || given->is_null() || is_host_list || std::count(keys.begin(), keys.end(), key) > 0)
      continue;
    given->Fail(Cat(owner, " takes ", keys.empty() ? "no parameters" : Cat("only ", Join(keys))));
  }
}

std::vector<std::pair<std::string, std::string>> ListPresets() {
  std::vector<std::pair<std::string, std::string>> presets = {
      {"cpu-N", "one host of N CPU devices"},
      {"gpu-N", "one host of N generic GPUs"},
      {"torus", "an ideal torus; takes dims, bandwidth and latency"},
      {"switch", "an ideal switch; takes count, bandwidth and latency"}};
  for (const GpuMachine& machine : GpuCatalog::Get().machines)
    presets.emplace_back(machine.name, machine.description);
  for (const TpuGeneration& generation : TpuGenerations()) {
    std::vector<std::string> sizes;
    for (const std::vector<int>& shape : generation.shapes)
      sizes.push_back(Cat(Product(shape) * generation.cores_per_chip));
    if (generation.most_cubes > 0)
      sizes.push_back(Cat("or cubes of 4x4x4 up to ",
                          generation.most_cubes * kChipsInCube * generation.cores_per_chip));
    presets.emplace_back(Cat("tpu-", generation.names[0], "-N"),
                         Cat(generation.kinds[0], "; N is ", Join(sizes)));
  }
  return presets;
}

bool NamesPreset(std::string_view name, const std::filesystem::path& folder) {
  if (name.find_first_of("./") != std::string_view::npos) return false;
  const std::string lower = Lower(Trim(name));
  std::string_view count = lower;
  const bool is_one_host = (Consume(count, "cpu-") || Consume(count, "gpu-")) && ParseInt(count);
  const bool is_known = is_one_host || lower == "torus" || lower == "switch" ||
                        GpuCatalog::Get().Machine(lower) != nullptr ||
                        SplitTpuName(lower).first != nullptr;
  // Any other word that names no file is a misspelt preset.
  return is_known || !Exists(folder / name) || IsFolder(folder / name);
}

TopologySpec MakePreset(Json name, const PresetParameters& parameters, std::optional<Json> object) {
  return PresetMaker(name, parameters, object).Make();
}

}  // namespace podsim
