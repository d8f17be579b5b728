// Checks each call, and turns it into a command of a stream.
#include "podsim/tools/opencl/opencl_device.h"

#include <algorithm>
#include <map>

#include "podsim/tools/opencl/command_stream.h"
#include "podsim/tools/opencl/native_kernel.h"

namespace podsim {
namespace opencl {
namespace {

class OpenClDevice;

struct Handle : DeviceObject {
  std::shared_ptr<Context> context;
  OpenClDevice* device = nullptr;
};

struct BufferHandle : Handle {
  // Null once it is freed, or its device has gone.
  Owned<cl_mem, clReleaseMemObject> memory;
  int64_t bytes = 0;
  int64_t number = 0;
};

struct StreamHandle : Handle {
  CommandStream* stream = nullptr;
};

struct EventHandle : Handle {
  std::shared_ptr<Command> marker;
};

// 0 if the device does not say.
uint64_t NumberOf(cl_device_id device, cl_device_info name) {
  cl_ulong value = 0;
  clGetDeviceInfo(device, name, sizeof(value), &value, nullptr);
  return value;
}

DeviceSpec SpecOf(cl_device_id device, int id) {
  char kind[1024] = {};
  clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof(kind) - 1, kind, nullptr);
  return {.name = {"localhost", 0, 0, "OPENCL", id},
          .id = id,
          .kind = kind,
          .figures = {.memory = static_cast<int64_t>(NumberOf(device, CL_DEVICE_GLOBAL_MEM_SIZE))}};
}

class OpenClDevice final : public Device {
 public:
  OpenClDevice(std::shared_ptr<Context> context, cl_device_id device, int id)
      : context_(std::move(context)),
        device_(device),
        spec_(SpecOf(device, id)),
        stats_{.capacity = spec_.figures.memory} {}

  ~OpenClDevice() override {
    OpenClDevice::SynchronizeAll().IgnoreError();
    streams_.clear();
    for (const auto& [number, buffer] : live_) buffer->memory = nullptr;
  }

  const DeviceSpec& spec() const override { return spec_; }

  MemoryStats memory() const override {
    const std::lock_guard lock(mutex_);
    return stats_;
  }

  absl::StatusOr<Buffer> Allocate(Allocation allocation) override {
    if (allocation.shape) {
      PODSIM_ASSIGN_OR_RETURN(const Tensor tensor,
                              Tensor::ShapeOnly(allocation.dtype, *allocation.shape));
      allocation.bytes = tensor.byte_size();
    }
    if (allocation.bytes < 0) return Refuse(Reason::kMisuse, "an allocation has a negative size");
    const std::lock_guard lock(mutex_);
    // OpenCL may allocate lazily, and so refuse too late.
    if (allocation.bytes > *stats_.capacity - stats_.in_use) {
      return Refuse(Reason::kOutOfMemory, "the buffer ", Quoted(allocation.name), " needs ",
                    allocation.bytes, " bytes, with ", stats_.in_use, " of ", *stats_.capacity,
                    " in use");
    }
    const auto buffer = NewHandle<BufferHandle>();
    cl_int code = CL_SUCCESS;
    // OpenCL has no empty buffers.
    buffer->memory.reset(clCreateBuffer(context_->handle.get(), CL_MEM_READ_WRITE,
                                        std::max<int64_t>(allocation.bytes, 1), nullptr, &code));
    PODSIM_RETURN_IF_ERROR(StatusOf(code, "clCreateBuffer"));
    buffer->bytes = allocation.bytes;
    buffer->number = allocated_;
    ++allocated_;
    live_[buffer->number] = buffer;
    stats_.in_use += buffer->bytes;
    stats_.peak = std::max(stats_.peak, stats_.in_use);
    ++stats_.live_buffers;
    return Buffer{buffer, buffer->bytes};
  }

  absl::Status Free(Here<Buffer> buffer) override {
    PODSIM_ASSIGN_OR_RETURN(auto* const own, Unwrap<BufferHandle>(buffer.value.object, "a buffer"));
    const std::lock_guard lock(mutex_);
    if (own->memory == nullptr) return Refuse(Reason::kUseAfterFree, "a buffer is freed twice");
    own->memory = nullptr;
    stats_.in_use -= own->bytes;
    --stats_.live_buffers;
    live_.erase(own->number);
    return absl::OkStatus();
  }

  // The first is the compute stream.
  absl::StatusOr<Stream> CreateStream(std::string /*name*/) override {
    cl_int code = CL_SUCCESS;
    cl_command_queue queue = clCreateCommandQueue(context_->handle.get(), device_, 0, &code);
    PODSIM_RETURN_IF_ERROR(StatusOf(code, "clCreateCommandQueue"));
    const auto handle = NewHandle<StreamHandle>();
    const std::lock_guard lock(mutex_);
    handle->stream = streams_.emplace_back(std::make_unique<CommandStream>(*context_, queue)).get();
    if (compute_ == nullptr) compute_ = handle->stream;
    return Stream{handle};
  }

  absl::StatusOr<Event> Record(const Stream& stream) override {
    PODSIM_ASSIGN_OR_RETURN(CommandStream* const own, StreamOf(stream));
    const auto event = NewHandle<EventHandle>();
    PODSIM_ASSIGN_OR_RETURN(event->marker, own->Mark());
    return Event{event};
  }

  absl::Status Wait(const Stream& stream, const Event& event) override {
    PODSIM_ASSIGN_OR_RETURN(CommandStream* const own, StreamOf(stream));
    PODSIM_ASSIGN_OR_RETURN(const auto* const awaited,
                            Unwrap<EventHandle>(event.object, "an event", /*any_device=*/true));
    return own->Wait(awaited->marker);
  }

  absl::StatusOr<bool> IsDone(const Event& event) override {
    PODSIM_ASSIGN_OR_RETURN(const auto* const own,
                            Unwrap<EventHandle>(event.object, "an event", /*any_device=*/true));
    const std::lock_guard lock(context_->mutex);
    if (own->marker->has_ended) PODSIM_RETURN_IF_ERROR(own->marker->status);
    return own->marker->has_ended;
  }

  absl::Status Launch(Kernel kernel) override {
    PODSIM_ASSIGN_OR_RETURN(CommandStream* const stream, StreamOf(kernel.stream));
    std::vector<Region> reads;
    std::vector<Region> writes;
    for (const Range& range : kernel.reads) {
      PODSIM_ASSIGN_OR_RETURN(reads.emplace_back(), RegionOf(range));
    }
    for (const Range& range : kernel.writes) {
      PODSIM_ASSIGN_OR_RETURN(writes.emplace_back(), RegionOf(range));
    }
    if (!kernel.body) return stream->Mark(std::move(kernel.done)).status();
    if ((NumberOf(device_, CL_DEVICE_EXECUTION_CAPABILITIES) & CL_EXEC_NATIVE_KERNEL) == 0)
      return Refuse(Reason::kUnsupported, spec_.kind, " cannot run a host function as a kernel");
    return EnqueueNativeKernel(*stream, std::move(kernel), std::move(reads), std::move(writes));
  }

  absl::Status CopyToDevice(CopyIn copy) override {
    PODSIM_ASSIGN_OR_RETURN(const Region to, RegionOf(copy.to));
    return EnqueueCopy(copy, copy.from, *this, "clEnqueueWriteBuffer",
                       [&](cl_command_queue queue, cl_event* event) {
                         return clEnqueueWriteBuffer(queue, to.memory, CL_FALSE, to.offset,
                                                     to.bytes, copy.from.bytes().data(), 0, nullptr,
                                                     event);
                       });
  }

  absl::Status CopyToHost(CopyOut copy) override {
    PODSIM_ASSIGN_OR_RETURN(const Region from, RegionOf(copy.from));
    return EnqueueCopy(
        copy, copy.to, *this, "clEnqueueReadBuffer", [&](cl_command_queue queue, cl_event* event) {
          return clEnqueueReadBuffer(queue, from.memory, CL_FALSE, from.offset, from.bytes,
                                     copy.to.bytes().data(), 0, nullptr, event);
        });
  }

  absl::Status CopyToPeer(PeerCopy copy) override {
    PODSIM_ASSIGN_OR_RETURN(const Region from, RegionOf(copy.from));
    PODSIM_ASSIGN_OR_RETURN(const Region to, RegionOf(copy.to, /*any_device=*/true));
    const bool do_overlap = from.memory == to.memory && from.offset < to.offset + to.bytes &&
                            to.offset < from.offset + from.bytes;
    if (do_overlap) {
      return Refuse(Reason::kUnsupported, "OpenCL cannot copy between ranges that overlap");
    }
    const OpenClDevice& target = *static_cast<const Handle&>(*copy.to.buffer.object).device;
    return EnqueueCopy(copy, HostBuffer(), target, "clEnqueueCopyBuffer",
                       [&](cl_command_queue queue, cl_event* event) {
                         return clEnqueueCopyBuffer(queue, from.memory, to.memory, from.offset,
                                                    to.offset, from.bytes, 0, nullptr, event);
                       });
  }

  absl::Status Collective(CollectiveLaunch /*launch*/) override {
    return Refuse(Reason::kUnsupported, "OpenCL has no collectives");
  }

  absl::Status Synchronize(const Stream& stream) override {
    PODSIM_ASSIGN_OR_RETURN(CommandStream* const own, StreamOf(stream));
    return own->Synchronize();
  }

  absl::Status SynchronizeAll() override {
    std::vector<CommandStream*> streams;
    {
      const std::lock_guard lock(mutex_);
      for (const auto& stream : streams_) streams.push_back(stream.get());
    }
    absl::Status status;
    for (CommandStream* stream : streams) status.Update(stream->Synchronize());
    return status;
  }

  absl::Status Cancel(const Stream& stream, absl::Status why) override {
    PODSIM_ASSIGN_OR_RETURN(CommandStream* const own, StreamOf(stream));
    own->Cancel(why.ok() ? Refusal(Reason::kCancelled, "the stream was cancelled") : why);
    return absl::OkStatus();
  }

 private:
  static int64_t BytesOf(const Range& range) { return range.bytes; }
  static int64_t BytesOf(const HostBuffer& host) { return host.size(); }

  template <typename T>
  std::shared_ptr<T> NewHandle() {
    auto handle = std::make_shared<T>();
    handle->context = context_;
    handle->device = this;
    return handle;
  }

  template <typename T>
  absl::StatusOr<T*> Unwrap(const std::shared_ptr<DeviceObject>& object, const char* what,
                            bool any_device = false) const {
    T* const handle = dynamic_cast<T*>(object.get());
    if (handle != nullptr && handle->context == context_ && (any_device || handle->device == this))
      return handle;
    return Refuse(Reason::kMisuse, spec_.name.ToString(), " is given ", what,
                  " that is empty, or not its own");
  }

  absl::StatusOr<CommandStream*> StreamOf(const Stream& stream) const {
    if (stream.object == nullptr) return compute_;
    PODSIM_ASSIGN_OR_RETURN(const auto* const own, Unwrap<StreamHandle>(stream.object, "a stream"));
    return own->stream;
  }

  absl::StatusOr<Region> RegionOf(const Range& range, bool any_device = false) const {
    PODSIM_ASSIGN_OR_RETURN(const auto* const buffer,
                            Unwrap<BufferHandle>(range.buffer.object, "a buffer", any_device));
    if (buffer->memory == nullptr)
      return Refuse(Reason::kUseAfterFree, "a buffer is used after Free");
    if (range.offset < 0 || range.bytes < 0 || range.bytes > buffer->bytes - range.offset) {
      return Refuse(Reason::kMisuse, "an op uses ", Counted(range.bytes, "byte"), " from offset ",
                    range.offset, ", outside the ", buffer->bytes, " of its buffer");
    }
    return Region{buffer->memory.get(), buffer->number, static_cast<size_t>(range.offset),
                  static_cast<size_t>(range.bytes)};
  }

  // `awaited` is the device that `wait_for_compute` means.
  template <typename From, typename To>
  absl::Status EnqueueCopy(Copy<From, To>& copy, const HostBuffer& host,
                           const OpenClDevice& awaited, const char* call,
                           const CommandStream::Issue& issue) {
    PODSIM_ASSIGN_OR_RETURN(CommandStream* const stream, StreamOf(copy.stream));
    if (BytesOf(copy.from) != BytesOf(copy.to)) {
      return Refuse(Reason::kMisuse, "a copy has a size mismatch: it gives ",
                    Counted(BytesOf(copy.from), "byte"), ", and its target has ", BytesOf(copy.to));
    }
    if (copy.wait_for_compute) {
      PODSIM_ASSIGN_OR_RETURN(const auto marker, awaited.compute_->Mark());
      PODSIM_RETURN_IF_ERROR(stream->Wait(marker));
    }
    // OpenCL 1.2 refuses a copy of no bytes, and any version one without host memory.
    if (BytesOf(copy.to) == 0 || !host.has_values())
      return stream->Mark(std::move(copy.done)).status();
    return stream->Enqueue(std::make_shared<Command>(
                               Command{std::move(copy.done), std::make_shared<HostBuffer>(host)}),
                           call, issue);
  }

  const std::shared_ptr<Context> context_;
  cl_device_id device_;
  const DeviceSpec spec_;
  CommandStream* compute_ = nullptr;
  // Guards the rest, as callbacks make calls from other threads.
  mutable std::mutex mutex_;
  MemoryStats stats_;
  int64_t allocated_ = 0;
  std::map<int64_t, std::shared_ptr<BufferHandle>> live_;
  std::vector<std::unique_ptr<CommandStream>> streams_;
};

absl::StatusOr<std::vector<std::shared_ptr<Device>>> Open(cl_platform_id platform, cl_uint count) {
  std::vector<cl_device_id> ids(count);
  PODSIM_RETURN_IF_ERROR(StatusOf(
      clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, ids.data(), nullptr), "clGetDeviceIDs"));
  const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                              reinterpret_cast<cl_context_properties>(platform), 0};
  const auto context = std::make_shared<Context>();
  cl_int code = CL_SUCCESS;
  context->handle.reset(clCreateContext(properties, count, ids.data(), nullptr, nullptr, &code));
  PODSIM_RETURN_IF_ERROR(StatusOf(code, "clCreateContext"));
  std::vector<std::shared_ptr<Device>> devices;
  for (cl_device_id id : ids) {
    devices.push_back(std::make_shared<OpenClDevice>(context, id, devices.size()));
    PODSIM_RETURN_IF_ERROR(devices.back()->CreateStream("compute").status());
  }
  return devices;
}

}  // namespace
}  // namespace opencl

absl::StatusOr<std::vector<std::shared_ptr<Device>>> OpenOpenClDevices() {
  // With nothing to list, these calls fail, and leave their counts at 0.
  cl_uint platform_count = 0;
  clGetPlatformIDs(0, nullptr, &platform_count);
  std::vector<cl_platform_id> platforms(platform_count);
  if (platform_count > 0) {
    PODSIM_RETURN_IF_ERROR(opencl::StatusOf(
        clGetPlatformIDs(platform_count, platforms.data(), nullptr), "clGetPlatformIDs"));
  }
  for (cl_platform_id platform : platforms) {
    cl_uint count = 0;
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count);
    if (count > 0) return opencl::Open(platform, count);
  }
  return Refuse(Reason::kUnsupported,
                "OpenCL finds no device. `tools/setup opencl` installs PoCL, which runs on a CPU.");
}

}  // namespace podsim
