#include "podsim/fakes/parallel_device.h"

#include <algorithm>

#include "podsim/fakes/devices/harness.h"
#include "podsim/sim/base/limits.h"

namespace podsim {

struct ParallelDevice::Lanes {
  // Keeps the first error and cancels every stream, so that none waits for a peer that has failed.
  void Fail(const absl::Status& why) {
    if (why.ok() || !error.ok()) return;
    error = why;
    const absl::Status cancelled = Refusal(Reason::kCancelled, "the op failed on another device");
    for (size_t i = 0; i < devices.size(); ++i)
      devices[i]->Cancel(streams[i], cancelled).IgnoreError();
  }

  std::vector<Device*> devices;
  std::vector<Stream> streams;
  // Waits on events, since only a stream can be synchronized.
  Stream pacer;
  absl::Status error;
};

absl::StatusOr<ParallelDevice> ParallelDevice::Create(std::vector<Device*> devices,
                                                      const ParallelOptions& options) {
  if (devices.empty() || std::count(devices.begin(), devices.end(), nullptr) > 0 ||
      options.max_in_flight < 0) {
    return Misuse("a parallel device needs devices, and a limit that is not negative");
  }
  ParallelDevice parallel(options);
  parallel.lanes_ = std::make_shared<Lanes>(Lanes{.devices = std::move(devices)});
  Lanes& lanes = *parallel.lanes_;
  for (Device* device : lanes.devices) {
    PODSIM_ASSIGN_OR_RETURN(lanes.streams.emplace_back(), device->CreateStream("parallel"));
  }
  PODSIM_ASSIGN_OR_RETURN(lanes.pacer, lanes.devices[0]->CreateStream("parallel pacer"));
  return parallel;
}

std::vector<std::string> ParallelDevice::SummarizeDeviceNames() const {
  const std::vector<Device*>& devices = lanes_->devices;
  const bool share_host = std::all_of(devices.begin(), devices.end(), [&](const Device* device) {
    return device->spec().name.Host() == devices[0]->spec().name.Host();
  });
  std::vector<std::string> names;
  for (const Device* device : devices) {
    const DeviceName& name = device->spec().name;
    names.push_back(share_host ? Cat(*name.type, ":", *name.id) : name.ToString());
  }
  return names;
}

absl::Status ParallelDevice::CheckComponents(size_t count) const {
  if (count == lanes_->devices.size()) return absl::OkStatus();
  return Misuse("a tensor of ", Counted(static_cast<int64_t>(count), "component"),
                " does not suit the parallel device of ", ListSome(SummarizeDeviceNames()));
}

absl::Status ParallelDevice::MakeRoom() {
  if (options_.max_in_flight == 0 || std::ssize(in_flight_) < options_.max_in_flight)
    return absl::OkStatus();
  Device& first = *lanes_->devices[0];
  for (const Event& event : in_flight_.front())
    PODSIM_RETURN_IF_ERROR(first.Wait(lanes_->pacer, event));
  in_flight_.pop_front();
  return first.Synchronize(lanes_->pacer);
}

// Allocates a result and enqueues the op on each device in turn, up to the first failure. After a
// failure, it waits for what has started and frees the results.
absl::StatusOr<ParallelTensor> ParallelDevice::Produce(const Allocation& allocation,
                                                       const Enqueue& enqueue) {
  Lanes& lanes = *lanes_;
  ParallelTensor result{allocation.dtype, *allocation.shape, {}};
  std::vector<Event> events;
  const auto start = [&](size_t i) -> absl::Status {
    PODSIM_ASSIGN_OR_RETURN(const Buffer buffer, lanes.devices[i]->Allocate(allocation));
    result.components.push_back(buffer);
    PODSIM_RETURN_IF_ERROR(enqueue(
        i, buffer, [shared = lanes_](const absl::Status& status) { shared->Fail(status); }));
    PODSIM_ASSIGN_OR_RETURN(events.emplace_back(), lanes.devices[i]->Record(lanes.streams[i]));
    return absl::OkStatus();
  };
  lanes.Fail(MakeRoom());
  for (size_t i = 0; i < lanes.devices.size() && lanes.error.ok(); ++i) lanes.Fail(start(i));
  if (options_.max_in_flight > 0) in_flight_.push_back(std::move(events));
  if (options_.is_async && lanes.error.ok()) return result;
  absl::Status status = Wait();
  if (status.ok()) return result;
  for (size_t i = 0; i < result.components.size(); ++i) {
    lanes.devices[i]->Free({result.components[i], allocation.where}).IgnoreError();
  }
  return status;
}

absl::StatusOr<ParallelTensor> ParallelDevice::Pack(const std::vector<Tensor>& components,
                                                    const Location& where) {
  PODSIM_RETURN_IF_ERROR(CheckComponents(components.size()));
  const Tensor& first = components[0];
  for (const Tensor& other : components) {
    if (other.dtype() == first.dtype() && other.shape() == first.shape()) continue;
    return Misuse("cannot pack ", first.TypeString(), " with ", other.TypeString());
  }
  return Produce({"packed", 0, first.shape(), first.dtype(), where},
                 [&](size_t i, const Buffer& result, Done done) {
                   const absl::Span<const std::byte> bytes = components[i].bytes();
                   const HostBuffer host = components[i].has_values()
                                               ? HostBuffer::Of(Bytes(bytes.begin(), bytes.end()))
                                               : HostBuffer::SizeOnly(result.bytes);
                   return lanes_->devices[i]->CopyToDevice(
                       {host, result, lanes_->streams[i], false, std::move(done), where});
                 });
}

absl::StatusOr<ParallelTensor> ParallelDevice::Execute(const ParallelOp& op) {
  for (const ParallelTensor& input : op.inputs)
    PODSIM_RETURN_IF_ERROR(CheckComponents(input.components.size()));
  return Produce(
      {op.name, 0, op.shape, op.dtype, op.where}, [&](size_t i, const Buffer& result, Done done) {
        Kernel kernel{op.name,         {},      {result}, op.cost, {}, lanes_->streams[i],
                      std::move(done), op.where};
        for (const ParallelTensor& input : op.inputs)
          kernel.reads.emplace_back(input.components[i]);
        if (op.body) kernel.body = std::bind_front(op.body, static_cast<int>(i));
        return lanes_->devices[i]->Launch(std::move(kernel));
      });
}

absl::StatusOr<ParallelTensor> ParallelDevice::Collective(const CollectiveSpec& spec,
                                                          const ParallelTensor& input,
                                                          const Location& where) {
  PODSIM_RETURN_IF_ERROR(CheckComponents(input.components.size()));
  std::vector<int> group;
  for (const Device* device : lanes_->devices) {
    if (!device->spec().id)
      return Misuse(device->spec().name.ToString(), " has no id, and so joins no collective");
    group.push_back(*device->spec().id);
  }
  PODSIM_ASSIGN_OR_RETURN(const Shape shape,
                          OutputShape(spec, input.shape, static_cast<int>(group.size())));
  return Produce({std::string(NameOf(spec.op)), 0, shape, input.dtype, where},
                 [&](size_t i, const Buffer& result, Done done) {
                   return lanes_->devices[i]->Collective(
                       {spec, input.components[i], result, input.dtype, input.shape, group, 0,
                        lanes_->streams[i], std::move(done), where});
                 });
}

absl::StatusOr<std::vector<Tensor>> ParallelDevice::Unpack(const ParallelTensor& tensor,
                                                           const Location& where) {
  PODSIM_RETURN_IF_ERROR(CheckComponents(tensor.components.size()));
  PODSIM_RETURN_IF_ERROR(Wait());
  std::vector<HostBuffer> copies;
  for (size_t i = 0; i < tensor.components.size() && lanes_->error.ok(); ++i) {
    if (tensor.components[i].bytes > limits::kValueBytes)
      return Refuse(Reason::kLimitExceeded, "the tensor is too large to have values");
    const HostBuffer& host = copies.emplace_back(HostBuffer::Zeros(tensor.components[i].bytes));
    lanes_->Fail(lanes_->devices[i]->CopyToHost(
        {tensor.components[i], host, lanes_->streams[i], false, {}, where}));
  }
  PODSIM_RETURN_IF_ERROR(Wait());
  std::vector<Tensor> components;
  for (const HostBuffer& host : copies) {
    PODSIM_ASSIGN_OR_RETURN(
        components.emplace_back(),
        Tensor::FromBytes(tensor.dtype, tensor.shape, host.Read<std::byte>(where)));
  }
  return components;
}

absl::Status ParallelDevice::Free(const ParallelTensor& tensor, const Location& where) {
  PODSIM_RETURN_IF_ERROR(CheckComponents(tensor.components.size()));
  absl::Status status = Wait();
  for (size_t i = 0; i < tensor.components.size(); ++i)
    status.Update(lanes_->devices[i]->Free({tensor.components[i], where}));
  return status;
}

absl::Status ParallelDevice::Wait() {
  Lanes& lanes = *lanes_;
  for (size_t i = 0; i < lanes.devices.size(); ++i)
    lanes.Fail(lanes.devices[i]->Synchronize(lanes.streams[i]));
  in_flight_.clear();
  return std::exchange(lanes.error, absl::OkStatus());
}

}  // namespace podsim
