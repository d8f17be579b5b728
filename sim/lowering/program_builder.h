// Writes down what each device does:
//
//   ProgramBuilder builder(topology);
//   builder.On("*").BeginRepeat(100);
//   builder.Compute({.time = 2ms}).Collective({.bytes = 1 << 20});
//   Program program = *builder.EndRepeat().Build();
//
// An op blocks until it ends, unless Async comes before it. Build gives the first mistake.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "podsim/sim/runtime/program.h"
#include "podsim/sim/sharding/device_mesh.h"

namespace podsim {

struct CollectiveStep {
  CollectiveSpec spec;
  // As nccl-tests gives the size, or else the shape and dtype of the device's input.
  int64_t bytes = 0;
  std::optional<Shape> shape;
  DType dtype = DType::kF32;
  // The device takes the one that it is in. Empty is every device.
  DeviceGroups groups;
  int channel = 0;
};

struct MessageStep {
  // An id or a name. "+1" and "-2" count round the ids from the device itself.
  DeviceRef peer;
  int64_t bytes = 0;
  int channel = 0;
  // If both sides give one, they must agree.
  DType dtype = DType::kUnknown;
};

class ProgramBuilder {
 public:
  explicit ProgramBuilder(Topology topology);
  ProgramBuilder(ProgramBuilder&&) noexcept;
  ProgramBuilder& operator=(ProgramBuilder&&) noexcept;
  ~ProgramBuilder();

  // Starts the ops of some devices: ids ("0", "1-7", "0,4-5"), a name that may match several, or
  // "*" for all that get no others.
  ProgramBuilder& On(std::string_view devices);
  // For every device. The default is the topology's.
  ProgramBuilder& SetOrdering(Ordering ordering);

  // The next op or group runs in the background, under this name.
  ProgramBuilder& Async(std::string_view handle);
  // For every op of that name, or for all. A program's end waits for all too.
  ProgramBuilder& Wait(std::string_view handle = {});

  ProgramBuilder& Collective(const CollectiveStep& step);
  ProgramBuilder& Send(const MessageStep& message);
  ProgramBuilder& Receive(const MessageStep& message);
  // Both at once, as one op.
  ProgramBuilder& SendAndReceive(const MessageStep& send, const MessageStep& receive);
  // The sends, receives and collectives between these two progress together, as one op.
  ProgramBuilder& BeginGroup();
  ProgramBuilder& EndGroup();
  ProgramBuilder& Compute(const KernelCost& cost, std::string_view name = "compute");
  // A buffer without a name cannot be freed.
  ProgramBuilder& Allocate(Allocation allocation);
  ProgramBuilder& Free(std::string_view buffer);
  ProgramBuilder& CopyToDevice(std::string_view buffer);
  ProgramBuilder& CopyToHost(std::string_view buffer);
  ProgramBuilder& BeginRepeat(int64_t times);
  ProgramBuilder& EndRepeat();

  // Call it once, and last.
  absl::StatusOr<Program> Build();

  // Records a reader's mistake at the next op. It is not part of the stable interface.
  void Refuse(const absl::Status& mistake);

 private:
  struct Draft;
  std::unique_ptr<Draft> draft_;
};

}  // namespace podsim
