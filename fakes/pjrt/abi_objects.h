// What the pointers of PJRT's interface point at, and how an entry gets into its table.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "podsim/fakes/pjrt/abi.h"
#include "podsim/fakes/pjrt/pod.h"

namespace podsim::pjrt {

struct AbiError {
  absl::Status status;
};

// Every event is ready when it is made. The wait comes first, in the call that asks for it.
struct AbiEvent {
  absl::Status status;
};

struct AbiMemory {
  int id = 0;
  MemoryKind kind = MemoryKind::kDevice;
  AbiDevice* device = nullptr;
  std::string text;
};

struct AbiDevice {
  AbiMemory* memory(MemoryKind kind) const { return memories.at(static_cast<size_t>(kind)); }

  AbiClient* client = nullptr;
  // Into the topology, and into the client's devices.
  int index = 0;
  int ordinal = 0;
  const DeviceSpec* spec = nullptr;
  std::string kind;
  std::string text;
  std::string debug_text;
  std::vector<int64_t> coords;
  std::vector<abi::NamedValue> attributes;
  std::array<AbiMemory*, kMemoryKindNames.size()> memories{};
};

struct AbiClient {
  explicit AbiClient(std::shared_ptr<Pod> own_pod);

  std::shared_ptr<Pod> pod;
  std::deque<AbiDevice> device_store;
  std::deque<AbiMemory> memory_store;
  // Host by host, as jax.devices() lists them.
  std::vector<AbiDevice*> devices;
  std::vector<AbiMemory*> memories;
  // Null for a host's CPU.
  std::vector<AbiDevice*> devices_by_index;
};

struct AbiBuffer {
  AbiBuffer(AbiMemory* own_memory, PodArray own_array)
      : pod(own_memory->device->client->pod), memory(own_memory), array(std::move(own_array)) {}
  ~AbiBuffer() { pod->Delete(array); }
  AbiBuffer(const AbiBuffer&) = delete;
  AbiBuffer& operator=(const AbiBuffer&) = delete;

  std::shared_ptr<Pod> pod;
  AbiMemory* memory;
  PodArray array;
};

// Gives what an entry returns for a status.
inline AbiError* ErrorOf(const absl::Status& status) {
  return status.ok() ? nullptr : new AbiError{status};
}
// The same for the exception that is being handled.
AbiError* ErrorOfException();

template <typename Query, typename Range>
void AnswerList(Query& query, const Range& items) {
  query.items = std::data(items);
  query.count = std::size(items);
}

// The name must outlive it.
abi::NamedValue NamedValueOf(std::string_view name, abi::NamedValue::Type type,
                             abi::NamedValue::Value value, size_t size = 1);

template <typename Subject>
void AnswerSerialization(abi::Serialization<Subject>& call, std::string bytes) {
  auto* const owner = new std::string(std::move(bytes));
  call.bytes = owner->data();
  call.size = owner->size();
  call.owner = owner;
  call.deleter = [](void* text) { delete static_cast<std::string*>(text); };
}

// Clears a struct from `first` to its end as the caller knows it, which may be past ours.
void ClearFrom(const abi::Header& header, void* first);

void SetEntry(abi::Table& table, std::string_view name, abi::Entry entry);

// `Body` takes the entry's struct, and returns a status or nothing. It must capture nothing.
template <typename Arguments, typename Body>
void DefineEntry(abi::Table& table, std::string_view name, Body /*body*/) {
  SetEntry(table, name, [](void* untyped) -> AbiError* {
    auto& arguments = *static_cast<Arguments*>(untyped);
    try {
      if constexpr (std::is_void_v<std::invoke_result_t<Body, Arguments&>>) {
        Body()(arguments);
        return nullptr;
      } else {
        return ErrorOf(Body()(arguments));
      }
    } catch (...) {
      return ErrorOfException();
    }
  });
}

#define PODSIM_PJRT_ENTRY(name, ...) DefineEntry<abi::name>(table, #name, __VA_ARGS__)

void DefineDeviceEntries(abi::Table& table);
void DefineBufferEntries(abi::Table& table);
void DefineExecutableEntries(abi::Table& table);

}  // namespace podsim::pjrt
