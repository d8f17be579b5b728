#include "podsim/fakes/pjrt/plugin.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <new>
#include <utility>

#include "podsim/fakes/pjrt/abi_objects.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"

namespace podsim::pjrt {
namespace {

// Puts a pod in the one place for it, and gives what was there.
std::shared_ptr<Pod> ExchangeOfferedPod(std::shared_ptr<Pod> pod) {
  static std::mutex mutex;
  static std::shared_ptr<Pod> offered;
  const std::lock_guard lock(mutex);
  return std::exchange(offered, std::move(pod));
}

template <size_t kSlot>
AbiError* RefuseEntry(void* /*arguments*/) {
  return ErrorOf(Refuse(Reason::kUnsupported, "podsim's fake pod does not implement PJRT_",
                        abi::kEntryNames[kSlot]));
}

// Callers do not look for null, so every entry starts as a refusal.
template <size_t... kSlots>
abi::Table TableOfRefusals(std::index_sequence<kSlots...> /*slots*/) {
  return {.header = {sizeof(abi::Table), nullptr},
          .version = {{sizeof(abi::Api_Version), nullptr}, abi::kMajorVersion, abi::kMinorVersion},
          .entries = {RefuseEntry<kSlots>...}};
}

void DefineErrorEntries(abi::Table& table) {
  PODSIM_PJRT_ENTRY(Error_Destroy, [](auto& call) { delete call.subject; });
  PODSIM_PJRT_ENTRY(Error_Message,
                    [](auto& query) { AnswerList(query, query.subject->status.message()); });
  // PJRT numbers its codes as Abseil does.
  PODSIM_PJRT_ENTRY(Error_GetCode,
                    [](auto& query) { query.result = query.subject->status.raw_code(); });
  PODSIM_PJRT_ENTRY(Event_Destroy, [](auto& call) { delete call.subject; });
  PODSIM_PJRT_ENTRY(Event_IsReady, [](auto& query) { query.result = true; });
  PODSIM_PJRT_ENTRY(Event_Error, [](auto& call) { return call.subject->status; });
  PODSIM_PJRT_ENTRY(Event_Await, [](auto& call) { return call.subject->status; });
  PODSIM_PJRT_ENTRY(Event_OnReady,
                    [](auto& call) { call.callback(ErrorOf(call.event->status), call.user_arg); });
}

absl::Status CreateClient(abi::Client_Create& call) {
  std::shared_ptr<Pod> pod = ExchangeOfferedPod(nullptr);
  if (pod == nullptr)
    return Refuse(Reason::kMisuse, "no pod is open; use `podsim exec` or podsim.FakePod");
  call.client = new AbiClient(std::move(pod));
  return absl::OkStatus();
}

abi::Table MakeTable() {
  abi::Table table = TableOfRefusals(std::make_index_sequence<abi::kEntryNames.size()>());
  PODSIM_PJRT_ENTRY(Plugin_Initialize, [](auto& /*call*/) {});
  PODSIM_PJRT_ENTRY(Plugin_Attributes, [](auto& query) {
    ClearFrom(query.header, static_cast<void*>(&query.attributes));
  });
  PODSIM_PJRT_ENTRY(Client_Create, [](auto& call) { return CreateClient(call); });
  PODSIM_PJRT_ENTRY(Client_Destroy, [](auto& call) { delete call.subject; });
  DefineErrorEntries(table);
  DefineDeviceEntries(table);
  DefineBufferEntries(table);
  DefineExecutableEntries(table);
  return table;
}

}  // namespace

AbiError* ErrorOfException() {
  try {
    throw;
  } catch (const ComputerError& error) {
    return ErrorOf(error.status());
  } catch (const std::bad_alloc&) {
    return ErrorOf(
        Refuse(Reason::kLimitExceeded,
               "this machine has too little memory for the values; --shape-only needs none"));
  } catch (const std::exception& error) {
    return ErrorOf(absl::InternalError(Cat("podsim: ", error.what())));
  }
}

abi::NamedValue NamedValueOf(std::string_view name, abi::NamedValue::Type type,
                             abi::NamedValue::Value value, size_t size) {
  return {{sizeof(abi::NamedValue), nullptr}, name.data(), name.size(), type, value, size};
}

void ClearFrom(const abi::Header& header, void* first) {
  const ptrdiff_t offset =
      static_cast<const std::byte*>(first) - reinterpret_cast<const std::byte*>(&header);
  std::memset(first, 0, header.struct_size - offset);
}

void SetEntry(abi::Table& table, std::string_view name, abi::Entry entry) {
  table.entries.at(std::ranges::find(abi::kEntryNames, name) - abi::kEntryNames.begin()) = entry;
}

const void* PluginTable() {
  static const abi::Table kTable = MakeTable();
  return &kTable;
}

void OfferPod(std::shared_ptr<Pod> pod) { ExchangeOfferedPod(std::move(pod)); }

}  // namespace podsim::pjrt
