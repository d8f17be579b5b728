// The entries that make, copy, read and describe arrays.
#include <utility>

#include "podsim/fakes/pjrt/abi_objects.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"

namespace podsim::pjrt {
namespace {

absl::Status RequireRowMajor(const abi::Buffer_MemoryLayout* layout, size_t rank) {
  if (layout == nullptr) return absl::OkStatus();
  bool is_row_major =
      layout->type == abi::Buffer_MemoryLayout::kTiled && layout->tiled.minor_to_major_size == rank;
  for (size_t i = 0; is_row_major && i < rank; ++i)
    is_row_major = std::cmp_equal(layout->tiled.minor_to_major[i], rank - 1 - i);
  if (is_row_major) return absl::OkStatus();
  return Refuse(Reason::kUnsupported,
                "podsim's fake pod has no custom layouts, and keeps every array row-major");
}

absl::Status PutBuffer(abi::Client_BufferFromHostBuffer& call) {
  const ElementType* element = ElementType::OfCode(call.type);
  if (element == nullptr)
    return Refuse(Reason::kUnsupported, "podsim's fake pod does not know PJRT's element type ",
                  call.type);
  PODSIM_RETURN_IF_ERROR(RequireRowMajor(call.device_layout, call.num_dims));
  AbiMemory* const memory =
      call.memory != nullptr ? call.memory : call.device->memory(MemoryKind::kDevice);
  const HostArray host{.type = {element, Shape(call.dims, call.dims + call.num_dims)},
                       .data = call.data,
                       .strides = {call.byte_strides, call.num_byte_strides}};
  PODSIM_ASSIGN_OR_RETURN(PodArray array,
                          call.client->pod->Put(host, memory->device->index, memory->kind));
  call.buffer = new AbiBuffer(memory, std::move(array));
  call.done_with_host_buffer = new AbiEvent;
  return absl::OkStatus();
}

absl::Status CopyBuffer(AbiBuffer& from, AbiMemory* memory, AbiBuffer*& copy) {
  if (memory->device->client->pod != from.pod)
    return Refuse(Reason::kMisuse, "the array belongs to another fake pod");
  PODSIM_ASSIGN_OR_RETURN(PodArray array,
                          from.pod->Copy(from.array, memory->device->index, memory->kind));
  copy = new AbiBuffer(memory, std::move(array));
  return absl::OkStatus();
}

absl::Status ReadBuffer(abi::Buffer_ToHostBuffer& call) {
  const ArrayType& type = call.src->array.facts->type;
  const auto bytes = static_cast<size_t>(type.host_bytes());
  PODSIM_RETURN_IF_ERROR(RequireRowMajor(call.host_layout, type.shape.size()));
  // Without a destination, the caller asks only for the size.
  if (call.dst == nullptr) {
    call.dst_size = bytes;
    call.event = nullptr;
    return absl::OkStatus();
  }
  if (call.dst_size < bytes)
    return Refuse(Reason::kMisuse, type.ToString(), " does not fit into ", call.dst_size, " bytes");
  call.event = new AbiEvent{call.src->pod->Read(call.src->array, {call.dst, bytes})};
  return absl::OkStatus();
}

}  // namespace

void DefineBufferEntries(abi::Table& table) {
  const auto dimensions = [](auto& query) {
    AnswerList(query, query.subject->array.facts->type.shape);
  };
  PODSIM_PJRT_ENTRY(Client_BufferFromHostBuffer, [](auto& call) { return PutBuffer(call); });
  PODSIM_PJRT_ENTRY(Buffer_Destroy, [](auto& call) { delete call.subject; });
  PODSIM_PJRT_ENTRY(Buffer_Delete,
                    [](auto& call) { call.subject->pod->Delete(call.subject->array); });
  PODSIM_PJRT_ENTRY(Buffer_IsDeleted, [](auto& query) {
    query.result = query.subject->pod->IsDeleted(query.subject->array);
  });
  PODSIM_PJRT_ENTRY(Buffer_ElementType, [](auto& query) {
    query.result = query.subject->array.facts->type.element->code;
  });
  PODSIM_PJRT_ENTRY(Buffer_Dimensions, dimensions);
  PODSIM_PJRT_ENTRY(Buffer_UnpaddedDimensions, dimensions);
  PODSIM_PJRT_ENTRY(Buffer_DynamicDimensionIndices,
                    [](auto& query) { ClearFrom(query.header, static_cast<void*>(&query.items)); });
  PODSIM_PJRT_ENTRY(Buffer_OnDeviceSizeInBytes,
                    [](auto& query) { query.result = query.subject->array.facts->bytes; });
  PODSIM_PJRT_ENTRY(Buffer_Device,
                    [](auto& query) { query.result = query.subject->memory->device; });
  PODSIM_PJRT_ENTRY(Buffer_Memory, [](auto& query) { query.result = query.subject->memory; });
  PODSIM_PJRT_ENTRY(Buffer_IsOnCpu, [](auto& query) { query.result = false; });
  // jaxlib asks for this event only when the script waits for the array, or asks if it is ready.
  PODSIM_PJRT_ENTRY(Buffer_ReadyEvent, [](auto& query) {
    query.result = new AbiEvent{query.subject->pod->Wait(query.subject->array)};
  });
  // As on a device, it tells arrays apart and the host cannot follow it.
  PODSIM_PJRT_ENTRY(Buffer_UnsafePointer,
                    [](auto& query) { query.result = query.subject->array.address; });
  PODSIM_PJRT_ENTRY(Buffer_CopyToMemory,
                    [](auto& call) { return CopyBuffer(*call.buffer, call.target, call.copy); });
  PODSIM_PJRT_ENTRY(Buffer_CopyToDevice, [](auto& call) {
    return CopyBuffer(*call.buffer, call.target->memory(MemoryKind::kDevice), call.copy);
  });
  PODSIM_PJRT_ENTRY(Buffer_ToHostBuffer, [](auto& call) { return ReadBuffer(call); });
}

}  // namespace podsim::pjrt
