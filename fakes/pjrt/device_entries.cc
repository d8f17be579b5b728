// The entries that describe a client, its devices and their memories. One process holds them all.
#include <algorithm>
#include <numeric>
#include <utility>

#include "podsim/fakes/pjrt/abi_objects.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/topology/hardware/tpu_generations.h"

namespace podsim::pjrt {
namespace {

using NamedValue = abi::NamedValue;

// It also keeps these programs apart from a real pod's in JAX's compilation cache.
constexpr std::string_view kPlatformVersion = "podsim";

NamedValue NamedInteger(std::string_view name, int64_t number) {
  return NamedValueOf(name, NamedValue::kInt64, {.integer = number});
}

NamedValue NamedText(std::string_view name, std::string_view text) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): its size goes with it.
  return NamedValueOf(name, NamedValue::kString, {.text = text.data()}, text.size());
}

NamedValue NamedCoords(const std::vector<int64_t>& coords) {
  return NamedValueOf("coords", NamedValue::kInt64List, {.integers = coords.data()}, coords.size());
}

void DescribeTpu(AbiDevice& device, bool has_slices) {
  const DeviceSpec& spec = *device.spec;
  const int id = spec.id.value();
  device.coords.assign(spec.coords.begin(), spec.coords.end());
  if (device.coords.empty()) device.coords = {id, 0, 0};
  const std::string coords = Join(device.coords, ",");
  device.text = Cat("TpuDevice(id=", id, ", process_index=0, coords=(", coords,
                    "), core_on_chip=", spec.core_on_chip, ")");
  device.debug_text = Cat("TPU_", id, "(process=0,(", coords, ",", spec.core_on_chip, "))");
  const TpuGeneration* generation = GenerationOfKind(spec.kind);
  const int cores =
      generation == nullptr ? 1 : generation->cores_per_chip / generation->devices_per_chip;
  device.attributes = {NamedCoords(device.coords), NamedInteger("core_on_chip", spec.core_on_chip),
                       NamedInteger("num_cores", cores)};
  if (!has_slices) return;
  device.text = Cat("MegaScalePjRtDevice(wrapped=", device.text, ", slice_id=", spec.slice, ")");
  device.attributes.push_back(NamedInteger("slice_index", spec.slice));
}

void DescribeGpu(AbiDevice& device, const std::string& platform) {
  const DeviceSpec& spec = *device.spec;
  const int id = spec.id.value();
  const bool is_nvidia = platform == "cuda";
  device.text = Cat(is_nvidia ? "CudaDevice" : "RocmDevice", "(id=", id, ")");
  device.debug_text = Cat(platform, ":", id);
  device.attributes = {
      NamedInteger("slice_index", spec.slice), NamedInteger("partition_index", spec.slice),
      NamedText("device_vendor", is_nvidia ? "NVIDIA Corporation" : "Advanced Micro Devices, Inc")};
  if (!spec.compute_capability.empty())
    device.attributes.push_back(NamedText("compute_capability", spec.compute_capability));
}

absl::Status LookUpById(abi::Client_LookupDevice& query) {
  PODSIM_ASSIGN_OR_RETURN(const int index, query.client->pod->topology().Find(query.id));
  query.device = query.client->devices_by_index[index];
  return absl::OkStatus();
}

absl::Status AssignDevices(abi::Client_DefaultDeviceAssignment& query) {
  const std::vector<int> ids = query.client->pod->topology().ids();
  const size_t count = static_cast<size_t>(query.num_replicas) * query.num_partitions;
  if (count > ids.size() || count > query.default_assignment_size)
    return Refuse(Reason::kInvalidProgram, count, " devices are asked for, and the pod has ",
                  ids.size());
  std::copy_n(ids.begin(), count, query.default_assignment);
  return absl::OkStatus();
}

void AnswerMemoryStats(abi::Device_MemoryStats& query) {
  const MemoryStats stats = query.device->client->pod->StatsOf(query.device->index);
  ClearFrom(query.header, &query.bytes_in_use);
  query.bytes_in_use = stats.in_use;
  query.peak_bytes_in_use = stats.peak;
  query.peak_bytes_in_use_is_set = true;
  query.num_allocs = stats.allocations;
  query.num_allocs_is_set = true;
  query.largest_alloc_size = stats.largest_allocation;
  query.largest_alloc_size_is_set = true;
  query.bytes_limit = stats.limit.value_or(0);
  query.bytes_limit_is_set = stats.limit.has_value();
}

void DefineClientEntries(abi::Table& table) {
  const auto platform = [](auto& query) { AnswerList(query, query.subject->pod->platform()); };
  const auto version = [](auto& query) { AnswerList(query, kPlatformVersion); };
  const auto devices = [](auto& query) { AnswerList(query, query.subject->devices); };
  PODSIM_PJRT_ENTRY(Client_PlatformName, platform);
  PODSIM_PJRT_ENTRY(Client_PlatformVersion, version);
  PODSIM_PJRT_ENTRY(Client_ProcessIndex, [](auto& query) { query.result = 0; });
  PODSIM_PJRT_ENTRY(Client_Devices, devices);
  PODSIM_PJRT_ENTRY(Client_AddressableDevices, devices);
  PODSIM_PJRT_ENTRY(Client_AddressableMemories,
                    [](auto& query) { AnswerList(query, query.subject->memories); });
  PODSIM_PJRT_ENTRY(Client_LookupDevice, [](auto& query) { return LookUpById(query); });
  PODSIM_PJRT_ENTRY(Client_LookupAddressableDevice,
                    [](auto& query) { query.device = query.client->devices.at(query.id); });
  PODSIM_PJRT_ENTRY(Client_DefaultDeviceAssignment,
                    [](auto& query) { return AssignDevices(query); });
  PODSIM_PJRT_ENTRY(Client_TopologyDescription, [](auto& query) { query.result = query.subject; });
  PODSIM_PJRT_ENTRY(TopologyDescription_PlatformName, platform);
  PODSIM_PJRT_ENTRY(TopologyDescription_PlatformVersion, version);
  PODSIM_PJRT_ENTRY(TopologyDescription_GetDeviceDescriptions, devices);
  PODSIM_PJRT_ENTRY(TopologyDescription_Attributes,
                    [](auto& query) { ClearFrom(query.header, static_cast<void*>(&query.items)); });
  PODSIM_PJRT_ENTRY(TopologyDescription_Serialize, [](auto& call) {
    std::string bytes;
    for (const AbiDevice* device : call.subject->devices)
      Append(bytes, device->kind, " ", device->text, "\n");
    AnswerSerialization(call, std::move(bytes));
  });
}

void DefineMemoryEntries(abi::Table& table) {
  const auto text = [](auto& query) { AnswerList(query, query.subject->text); };
  PODSIM_PJRT_ENTRY(Memory_Id, [](auto& query) { query.result = query.subject->id; });
  PODSIM_PJRT_ENTRY(Memory_Kind, [](auto& query) {
    AnswerList(query, kMemoryKindNames.at(static_cast<size_t>(query.subject->kind)));
  });
  PODSIM_PJRT_ENTRY(Memory_Kind_Id,
                    [](auto& query) { query.result = static_cast<int>(query.subject->kind); });
  PODSIM_PJRT_ENTRY(Memory_DebugString, text);
  PODSIM_PJRT_ENTRY(Memory_ToString, text);
  PODSIM_PJRT_ENTRY(Memory_AddressableByDevices, [](auto& query) {
    AnswerList(query, absl::MakeConstSpan(&query.subject->device, 1));
  });
}

}  // namespace

AbiClient::AbiClient(std::shared_ptr<Pod> own_pod)
    : pod(std::move(own_pod)), devices_by_index(pod->topology().device_count()) {
  const Topology& topology = pod->topology();
  const auto is_in_later_slice = [](const DeviceSpec& device) { return device.slice > 0; };
  const bool has_slices = std::ranges::any_of(topology.devices(), is_in_later_slice);
  for (int index = 0; index < topology.device_count(); ++index) {
    const DeviceSpec& spec = topology.device(index);
    if (!spec.id) continue;
    AbiDevice& device =
        device_store.emplace_back(AbiDevice{this, index, static_cast<int>(devices.size()), &spec});
    device.kind = spec.kind.empty() ? spec.type() : spec.kind;
    if (pod->platform() == "tpu") {
      DescribeTpu(device, has_slices);
    } else {
      DescribeGpu(device, pod->platform());
    }
    for (size_t kind = 0; kind < kMemoryKindNames.size(); ++kind) {
      const int id = static_cast<int>(memories.size());
      const std::string text =
          Cat("MemorySpace(id=", id, ", kind=", kMemoryKindNames.at(kind), ")");
      memories.push_back(
          &memory_store.emplace_back(AbiMemory{id, static_cast<MemoryKind>(kind), &device, text}));
      device.memories.at(kind) = memories.back();
    }
    devices.push_back(&device);
    devices_by_index[index] = &device;
  }
}

void DefineDeviceEntries(abi::Table& table) {
  PODSIM_PJRT_ENTRY(Device_GetDescription, [](auto& query) { query.result = query.subject; });
  PODSIM_PJRT_ENTRY(DeviceDescription_Id,
                    [](auto& query) { query.result = query.subject->spec->id.value(); });
  PODSIM_PJRT_ENTRY(DeviceDescription_ProcessIndex, [](auto& query) { query.result = 0; });
  PODSIM_PJRT_ENTRY(DeviceDescription_Attributes,
                    [](auto& query) { AnswerList(query, query.subject->attributes); });
  PODSIM_PJRT_ENTRY(DeviceDescription_Kind,
                    [](auto& query) { AnswerList(query, query.subject->kind); });
  PODSIM_PJRT_ENTRY(DeviceDescription_DebugString,
                    [](auto& query) { AnswerList(query, query.subject->debug_text); });
  PODSIM_PJRT_ENTRY(DeviceDescription_ToString,
                    [](auto& query) { AnswerList(query, query.subject->text); });
  PODSIM_PJRT_ENTRY(Device_IsAddressable, [](auto& query) { query.result = true; });
  PODSIM_PJRT_ENTRY(Device_LocalHardwareId,
                    [](auto& query) { query.result = query.subject->ordinal; });
  PODSIM_PJRT_ENTRY(Device_AddressableMemories,
                    [](auto& query) { AnswerList(query, query.subject->memories); });
  PODSIM_PJRT_ENTRY(Device_DefaultMemory,
                    [](auto& query) { query.result = query.subject->memory(MemoryKind::kDevice); });
  PODSIM_PJRT_ENTRY(Device_MemoryStats, [](auto& query) { AnswerMemoryStats(query); });
  DefineClientEntries(table);
  DefineMemoryEntries(table);
}

}  // namespace podsim::pjrt
