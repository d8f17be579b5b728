// The part of PJRT's C interface, version 0.67, that the plug-in uses. Each entry takes one struct,
// with its inputs and its outputs. The struct here has the entry's name, and
// tests/python/test_pjrt_abi.py holds its layout to XLA's own header.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace podsim::pjrt {

// The caller only ever has pointers to these.
struct AbiError;
struct AbiEvent;
struct AbiClient;
struct AbiDevice;
struct AbiMemory;
struct AbiBuffer;
struct AbiExecutable;

// NOLINTBEGIN(readability-identifier-naming): the names are the interface's.
namespace abi {

inline constexpr int kMajorVersion = 0;
inline constexpr int kMinorVersion = 67;

struct Header {
  // Of the whole struct, as the caller knows it.
  size_t struct_size;
  void* extensions;
};

template <typename Subject>
struct Call {
  Header header;
  Subject* subject;
};

template <typename Subject, typename Result>
struct Query {
  Header header;
  Subject* subject;
  Result result;
};

template <typename Subject, typename Item>
struct ListQuery {
  Header header;
  Subject* subject;
  const Item* items;
  size_t count;
};

template <typename Subject>
using TextQuery = ListQuery<Subject, char>;

struct NamedValue {
  // NOLINTNEXTLINE(performance-enum-size): C gives it this size.
  enum Type : int { kString, kInt64, kInt64List, kFloat };
  union Value {
    const char* text;
    int64_t integer;
    const int64_t* integers;
    float real;
  };

  Header header;
  const char* name;
  size_t name_size;
  Type type;
  Value value;
  size_t value_size;
};

template <typename Subject>
struct AttributeQuery {
  Header header;
  Subject* subject;
  size_t count;
  const NamedValue* items;
};

struct Program {
  Header header;
  char* code;
  size_t code_size;
  const char* format;
  size_t format_size;
};

struct Buffer_MemoryLayout_Tiled {
  Header header;
  const int64_t* minor_to_major;
  size_t minor_to_major_size;
  const int64_t* tile_dims;
  const size_t* tile_dim_sizes;
  size_t num_tiles;
};

struct Buffer_MemoryLayout {
  // NOLINTNEXTLINE(performance-enum-size): C gives it this size.
  enum Type : int { kTiled, kStrides };

  Header header;
  Buffer_MemoryLayout_Tiled tiled;
  Type type;
};

struct ExecuteOptions {
  Header header;
  void* send_callbacks;
  void* recv_callbacks;
  size_t num_send_ops;
  size_t num_recv_ops;
  int launch_id;
  const int64_t* non_donatable_input_indices;
  size_t num_non_donatable_input_indices;
  void* context;
};

using Error_Destroy = Call<AbiError>;
using Error_Message = TextQuery<const AbiError>;
using Error_GetCode = Query<const AbiError, int>;

struct Plugin_Initialize {
  Header header;
};

struct Plugin_Attributes {
  Header header;
  const NamedValue* attributes;
  size_t num_attributes;
};

using Event_Destroy = Call<AbiEvent>;
using Event_IsReady = Query<AbiEvent, bool>;
using Event_Error = Call<AbiEvent>;
using Event_Await = Call<AbiEvent>;

struct Event_OnReady {
  Header header;
  AbiEvent* event;
  void (*callback)(AbiError* error, void* user_arg);
  void* user_arg;
};

struct Client_Create {
  Header header;
  const NamedValue* create_options;
  size_t num_options;
  void* kv_get_callback;
  void* kv_get_user_arg;
  void* kv_put_callback;
  void* kv_put_user_arg;
  AbiClient* client;
  void* kv_try_get_callback;
  void* kv_try_get_user_arg;
};

using Client_Destroy = Call<AbiClient>;
using Client_PlatformName = TextQuery<AbiClient>;
using Client_PlatformVersion = TextQuery<AbiClient>;
using Client_ProcessIndex = Query<AbiClient, int>;
using Client_Devices = ListQuery<AbiClient, AbiDevice*>;
using Client_AddressableDevices = ListQuery<AbiClient, AbiDevice*>;
using Client_AddressableMemories = ListQuery<AbiClient, AbiMemory*>;

struct Client_LookupDevice {
  Header header;
  AbiClient* client;
  int id;
  AbiDevice* device;
};
using Client_LookupAddressableDevice = Client_LookupDevice;

struct Client_DefaultDeviceAssignment {
  Header header;
  AbiClient* client;
  int num_replicas;
  int num_partitions;
  size_t default_assignment_size;
  int* default_assignment;
};

struct Client_Compile {
  Header header;
  AbiClient* client;
  const Program* program;
  const char* compile_options;
  size_t compile_options_size;
  AbiExecutable* executable;
};

struct Client_BufferFromHostBuffer {
  Header header;
  AbiClient* client;
  const std::byte* data;
  int type;
  const int64_t* dims;
  size_t num_dims;
  const int64_t* byte_strides;
  size_t num_byte_strides;
  int host_buffer_semantics;
  AbiDevice* device;
  AbiMemory* memory;
  Buffer_MemoryLayout* device_layout;
  AbiEvent* done_with_host_buffer;
  AbiBuffer* buffer;
};

// A client is its own topology, and a device its own description.
using Client_TopologyDescription = Query<AbiClient, AbiClient*>;
using TopologyDescription_PlatformName = TextQuery<AbiClient>;
using TopologyDescription_PlatformVersion = TextQuery<AbiClient>;
using TopologyDescription_GetDeviceDescriptions = ListQuery<AbiClient, AbiDevice*>;
using TopologyDescription_Attributes = ListQuery<AbiClient, NamedValue>;

// Of a topology or an executable. The bytes live until the caller passes `owner` to `deleter`.
template <typename Subject>
struct Serialization {
  Header header;
  Subject* subject;
  const char* bytes;
  size_t size;
  void* owner;
  void (*deleter)(void* owner);
};
using TopologyDescription_Serialize = Serialization<AbiClient>;

using Device_GetDescription = Query<AbiDevice, AbiDevice*>;
using DeviceDescription_Id = Query<AbiDevice, int>;
using DeviceDescription_ProcessIndex = Query<AbiDevice, int>;
using DeviceDescription_Attributes = AttributeQuery<AbiDevice>;
using DeviceDescription_Kind = TextQuery<AbiDevice>;
using DeviceDescription_DebugString = TextQuery<AbiDevice>;
using DeviceDescription_ToString = TextQuery<AbiDevice>;
using Device_IsAddressable = Query<AbiDevice, bool>;
using Device_LocalHardwareId = Query<AbiDevice, int>;
using Device_AddressableMemories = ListQuery<AbiDevice, AbiMemory*>;
using Device_DefaultMemory = Query<AbiDevice, AbiMemory*>;

struct Device_MemoryStats {
  Header header;
  AbiDevice* device;
  int64_t bytes_in_use;
  int64_t peak_bytes_in_use;
  bool peak_bytes_in_use_is_set;
  int64_t num_allocs;
  bool num_allocs_is_set;
  int64_t largest_alloc_size;
  bool largest_alloc_size_is_set;
  int64_t bytes_limit;
  bool bytes_limit_is_set;
  int64_t bytes_reserved;
  bool bytes_reserved_is_set;
  int64_t peak_bytes_reserved;
  bool peak_bytes_reserved_is_set;
  int64_t bytes_reservable_limit;
  bool bytes_reservable_limit_is_set;
  int64_t largest_free_block_bytes;
  bool largest_free_block_bytes_is_set;
  int64_t pool_bytes;
  bool pool_bytes_is_set;
  int64_t peak_pool_bytes;
  bool peak_pool_bytes_is_set;
};

using Memory_Id = Query<AbiMemory, int>;
using Memory_Kind = TextQuery<AbiMemory>;
using Memory_Kind_Id = Query<AbiMemory, int>;
using Memory_DebugString = TextQuery<AbiMemory>;
using Memory_ToString = TextQuery<AbiMemory>;
using Memory_AddressableByDevices = ListQuery<AbiMemory, AbiDevice*>;

// One type serves as an executable and as a loaded one.
using Executable_Destroy = Call<AbiExecutable>;
using Executable_Name = TextQuery<AbiExecutable>;
using Executable_Fingerprint = TextQuery<AbiExecutable>;
using Executable_NumReplicas = Query<AbiExecutable, size_t>;
using Executable_NumPartitions = Query<AbiExecutable, size_t>;
using Executable_NumOutputs = Query<AbiExecutable, size_t>;
using Executable_SizeOfGeneratedCodeInBytes = Query<AbiExecutable, int64_t>;
using Executable_OutputElementTypes = ListQuery<AbiExecutable, int>;
using Executable_OptimizedProgram = Query<AbiExecutable, Program*>;
using Executable_GetCostAnalysis = AttributeQuery<AbiExecutable>;
using Executable_Serialize = Serialization<const AbiExecutable>;

struct Executable_OutputDimensions {
  Header header;
  AbiExecutable* executable;
  size_t num_outputs;
  const int64_t* dims;
  const size_t* dim_sizes;
};

struct Executable_OutputMemoryKinds {
  Header header;
  AbiExecutable* executable;
  size_t num_outputs;
  const char* const* memory_kinds;
  const size_t* memory_kind_sizes;
};

// In later versions of the interface, the peak follows.
struct Executable_GetCompiledMemoryStats {
  Header header;
  AbiExecutable* executable;
  int64_t generated_code_size_in_bytes;
  int64_t argument_size_in_bytes;
  int64_t output_size_in_bytes;
  int64_t alias_size_in_bytes;
  int64_t temp_size_in_bytes;
  int64_t host_generated_code_size_in_bytes;
  int64_t host_argument_size_in_bytes;
  int64_t host_output_size_in_bytes;
  int64_t host_alias_size_in_bytes;
  int64_t host_temp_size_in_bytes;
};

struct Executable_DeserializeAndLoad {
  Header header;
  AbiClient* client;
  const char* serialized_executable;
  size_t serialized_executable_size;
  AbiExecutable* loaded_executable;
};

using LoadedExecutable_Destroy = Call<AbiExecutable>;
using LoadedExecutable_GetExecutable = Query<AbiExecutable, AbiExecutable*>;
using LoadedExecutable_AddressableDevices = ListQuery<AbiExecutable, AbiDevice*>;

struct LoadedExecutable_Execute {
  Header header;
  AbiExecutable* executable;
  ExecuteOptions* options;
  AbiBuffer* const* const* argument_lists;
  size_t num_devices;
  size_t num_args;
  AbiBuffer** const* output_lists;
  AbiEvent** device_complete_events;
  AbiDevice* execute_device;
};

using Buffer_Destroy = Call<AbiBuffer>;
using Buffer_Delete = Call<AbiBuffer>;
using Buffer_IsDeleted = Query<AbiBuffer, bool>;
using Buffer_ElementType = Query<AbiBuffer, int>;
using Buffer_Dimensions = ListQuery<AbiBuffer, int64_t>;
using Buffer_UnpaddedDimensions = ListQuery<AbiBuffer, int64_t>;
using Buffer_DynamicDimensionIndices = ListQuery<AbiBuffer, size_t>;
using Buffer_OnDeviceSizeInBytes = Query<AbiBuffer, size_t>;
using Buffer_Device = Query<AbiBuffer, AbiDevice*>;
using Buffer_Memory = Query<AbiBuffer, AbiMemory*>;
using Buffer_IsOnCpu = Query<AbiBuffer, bool>;
using Buffer_ReadyEvent = Query<AbiBuffer, AbiEvent*>;
using Buffer_UnsafePointer = Query<AbiBuffer, uintptr_t>;

template <typename Target>
struct BufferCopy {
  Header header;
  AbiBuffer* buffer;
  Target* target;
  AbiBuffer* copy;
};
using Buffer_CopyToDevice = BufferCopy<AbiDevice>;
using Buffer_CopyToMemory = BufferCopy<AbiMemory>;

struct Buffer_ToHostBuffer {
  Header header;
  AbiBuffer* src;
  Buffer_MemoryLayout* host_layout;
  std::byte* dst;
  size_t dst_size;
  AbiEvent* event;
};

// Every entry, in the order of the table.
inline constexpr auto kEntryNames =
    std::to_array<std::string_view>({"Error_Destroy",
                                     "Error_Message",
                                     "Error_GetCode",
                                     "Plugin_Initialize",
                                     "Plugin_Attributes",
                                     "Event_Destroy",
                                     "Event_IsReady",
                                     "Event_Error",
                                     "Event_Await",
                                     "Event_OnReady",
                                     "Client_Create",
                                     "Client_Destroy",
                                     "Client_PlatformName",
                                     "Client_ProcessIndex",
                                     "Client_PlatformVersion",
                                     "Client_Devices",
                                     "Client_AddressableDevices",
                                     "Client_LookupDevice",
                                     "Client_LookupAddressableDevice",
                                     "Client_AddressableMemories",
                                     "Client_Compile",
                                     "Client_DefaultDeviceAssignment",
                                     "Client_BufferFromHostBuffer",
                                     "DeviceDescription_Id",
                                     "DeviceDescription_ProcessIndex",
                                     "DeviceDescription_Attributes",
                                     "DeviceDescription_Kind",
                                     "DeviceDescription_DebugString",
                                     "DeviceDescription_ToString",
                                     "Device_GetDescription",
                                     "Device_IsAddressable",
                                     "Device_LocalHardwareId",
                                     "Device_AddressableMemories",
                                     "Device_DefaultMemory",
                                     "Device_MemoryStats",
                                     "Memory_Id",
                                     "Memory_Kind",
                                     "Memory_DebugString",
                                     "Memory_ToString",
                                     "Memory_AddressableByDevices",
                                     "Executable_Destroy",
                                     "Executable_Name",
                                     "Executable_NumReplicas",
                                     "Executable_NumPartitions",
                                     "Executable_NumOutputs",
                                     "Executable_SizeOfGeneratedCodeInBytes",
                                     "Executable_GetCostAnalysis",
                                     "Executable_OutputMemoryKinds",
                                     "Executable_OptimizedProgram",
                                     "Executable_Serialize",
                                     "LoadedExecutable_Destroy",
                                     "LoadedExecutable_GetExecutable",
                                     "LoadedExecutable_AddressableDevices",
                                     "LoadedExecutable_Delete",
                                     "LoadedExecutable_IsDeleted",
                                     "LoadedExecutable_Execute",
                                     "Executable_DeserializeAndLoad",
                                     "LoadedExecutable_Fingerprint",
                                     "Buffer_Destroy",
                                     "Buffer_ElementType",
                                     "Buffer_Dimensions",
                                     "Buffer_UnpaddedDimensions",
                                     "Buffer_DynamicDimensionIndices",
                                     "Buffer_GetMemoryLayout",
                                     "Buffer_OnDeviceSizeInBytes",
                                     "Buffer_Device",
                                     "Buffer_Memory",
                                     "Buffer_Delete",
                                     "Buffer_IsDeleted",
                                     "Buffer_CopyToDevice",
                                     "Buffer_ToHostBuffer",
                                     "Buffer_IsOnCpu",
                                     "Buffer_ReadyEvent",
                                     "Buffer_UnsafePointer",
                                     "Buffer_IncreaseExternalReferenceCount",
                                     "Buffer_DecreaseExternalReferenceCount",
                                     "Buffer_OpaqueDeviceMemoryDataPointer",
                                     "CopyToDeviceStream_Destroy",
                                     "CopyToDeviceStream_AddChunk",
                                     "CopyToDeviceStream_TotalBytes",
                                     "CopyToDeviceStream_GranuleSize",
                                     "CopyToDeviceStream_CurrentBytes",
                                     "TopologyDescription_Create",
                                     "TopologyDescription_Destroy",
                                     "TopologyDescription_PlatformName",
                                     "TopologyDescription_PlatformVersion",
                                     "TopologyDescription_GetDeviceDescriptions",
                                     "TopologyDescription_Serialize",
                                     "TopologyDescription_Attributes",
                                     "Compile",
                                     "Executable_OutputElementTypes",
                                     "Executable_OutputDimensions",
                                     "Buffer_CopyToMemory",
                                     "Client_CreateViewOfDeviceBuffer",
                                     "Executable_Fingerprint",
                                     "Client_TopologyDescription",
                                     "Executable_GetCompiledMemoryStats",
                                     "Memory_Kind_Id",
                                     "ExecuteContext_Create",
                                     "ExecuteContext_Destroy",
                                     "Buffer_CopyRawToHost",
                                     "AsyncHostToDeviceTransferManager_Destroy",
                                     "AsyncHostToDeviceTransferManager_TransferData",
                                     "Client_CreateBuffersForAsyncHostToDevice",
                                     "AsyncHostToDeviceTransferManager_RetrieveBuffer",
                                     "AsyncHostToDeviceTransferManager_Device",
                                     "AsyncHostToDeviceTransferManager_BufferCount",
                                     "AsyncHostToDeviceTransferManager_BufferSize",
                                     "AsyncHostToDeviceTransferManager_SetBufferError",
                                     "AsyncHostToDeviceTransferManager_AddMetadata",
                                     "Client_DmaMap",
                                     "Client_DmaUnmap"});

struct Api_Version {
  Header header;
  int major_version;
  int minor_version;
};

// Two entries return nothing, and their callers do not look for a result.
using Entry = AbiError* (*)(void* arguments);

struct Table {
  Header header;
  Api_Version version;
  std::array<Entry, kEntryNames.size()> entries;
};

}  // namespace abi
// NOLINTEND(readability-identifier-naming)
}  // namespace podsim::pjrt
