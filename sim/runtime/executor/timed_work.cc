#include "podsim/sim/runtime/executor/timed_work.h"

#include <utility>

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/runtime/executor/array_binding.h"
#include "podsim/sim/runtime/executor/array_data.h"
#include "podsim/sim/runtime/executor/executable_code.h"
#include "podsim/sim/runtime/executor/execution.h"
#include "podsim/sim/runtime/simulation/simulation.h"

namespace podsim {
namespace {

Milestone MilestoneOf(const ClusterRef& cluster, DeviceId id, std::shared_ptr<ArrayData> data) {
  return Milestone(
      std::make_shared<ArrayHandle>(ArrayHandle{cluster, id, Tensor(), std::move(data)}));
}

// A device copies only between buffers, so each end of a copy has one while it runs.
class PendingCopy : public std::enable_shared_from_this<PendingCopy> {
 public:
  PendingCopy(Cluster& cluster, const TimedCopy& copy, std::shared_ptr<ArrayData> source,
              std::shared_ptr<ArrayData> target)
      : cluster_(cluster),
        route_(copy.route),
        bytes_(copy.bytes),
        source_(std::move(source)),
        target_(std::move(target)) {}

  void Begin() {
    const absl::Status status = Enqueue();
    if (!status.ok()) End(status);
  }

 private:
  using Route = TimedCopy::Route;

  int SenderIndex() const {
    return route_ == Route::kFromHost ? target_->device_index : source_->device_index;
  }

  CopyLane lane() const {
    if (route_ == Route::kToPeer) return CopyLane::kArrayToPeer;
    return route_ == Route::kFromHost ? CopyLane::kArrayIn : CopyLane::kArrayOut;
  }

  absl::Status Enqueue() {
    PODSIM_ASSIGN_OR_RETURN(Cluster* const cluster, cluster_.Get());
    Simulation& simulation = cluster->simulation();
    if (source_ != nullptr) PODSIM_RETURN_IF_ERROR(source_->Check(simulation));
    const auto allocate = [&](const ArrayData& end) {
      return ArrayMemory::Allocate(*cluster, end.device_index, "an array", bytes_, Location());
    };
    PODSIM_ASSIGN_OR_RETURN(target_->memory, allocate(*target_));
    Device& sender = cluster->device(SenderIndex());
    PODSIM_ASSIGN_OR_RETURN(const Stream stream,
                            simulation.CopyStream(sender, SenderIndex(), lane()));
    const Done done = [self = shared_from_this()](const absl::Status& status) {
      self->End(status);
    };
    const HostBuffer host = HostBuffer::SizeOnly(bytes_);
    const Range own = target_->memory->buffer();
    if (route_ == Route::kFromHost)
      return sender.CopyToDevice(
          {.from = host, .to = own, .stream = stream, .done = done, .where = {}});
    if (route_ == Route::kToHost)
      return sender.CopyToHost(
          {.from = own, .to = host, .stream = stream, .done = done, .where = {}});
    PODSIM_ASSIGN_OR_RETURN(outgoing_, allocate(*source_));
    return sender.CopyToPeer(
        {.from = outgoing_->buffer(), .to = own, .stream = stream, .done = done, .where = {}});
  }

  void End(const absl::Status& status) {
    if (!cluster_.is_alive()) return;
    Simulation& simulation = (*cluster_.Get())->simulation();
    if (status.ok()) {
      target_->SetReady(simulation, Tensor());
      return;
    }
    // A stream keeps its error for every later op.
    simulation.AbandonCopyStream(SenderIndex(), lane());
    target_->SetFailed(simulation, status);
  }

  ClusterRef cluster_;
  Route route_;
  int64_t bytes_;
  std::shared_ptr<ArrayData> source_;
  std::shared_ptr<ArrayData> target_;
  std::shared_ptr<ArrayMemory> outgoing_;
};

}  // namespace

bool IsSettled(const Milestone& milestone) { return milestone.handle().data->is_settled; }

absl::StatusOr<Milestone> StartTimedCopy(Cluster& cluster, const TimedCopy& copy) {
  PODSIM_CHECK(copy.after || copy.route == TimedCopy::Route::kFromHost);
  PODSIM_RETURN_IF_ERROR(cluster.simulation().engine.refusal());
  PODSIM_ASSIGN_OR_RETURN(const int index, cluster.topology().Find(copy.device_id));
  const std::shared_ptr<ArrayData> source = copy.after ? copy.after->handle().data : nullptr;
  const auto target = std::make_shared<ArrayData>(ArrayData{.device_index = index});
  const auto pending = std::make_shared<PendingCopy>(cluster, copy, source, target);
  if (source == nullptr || source->is_settled) {
    pending->Begin();
  } else {
    source->dependants.emplace_back([pending] { pending->Begin(); });
  }
  return MilestoneOf(ClusterRef(cluster), DeviceId{copy.device_id}, target);
}

absl::StatusOr<TimedLaunch> StartTimedLaunch(const std::shared_ptr<const ExecutableCode>& code,
                                             std::vector<TimedShare> shares) {
  PODSIM_CHECK(shares.size() == code->devices.size() && code->results.size() == 1);
  PODSIM_ASSIGN_OR_RETURN(Cluster* const cluster, code->cluster.Get());
  PODSIM_RETURN_IF_ERROR(cluster->simulation().engine.refusal());
  TimedLaunch launch{.code = code};
  ByRank<int> devices;
  ByRank<ArrayBinding::Share> bound;
  for (size_t position = 0; position < shares.size(); ++position) {
    const DeviceId id{code->devices[position]};
    ArrayBinding::Share& share = bound.emplace_back();
    share.participant = &code->participants.at(id);
    devices.push_back(share.participant->device_index);
    for (const Milestone& earlier : shares[position].after)
      share.arguments.push_back(earlier.handle().data);
    share.supplied = std::move(shares[position].values);
    share.results = {std::make_shared<ArrayData>(ArrayData{.device_index = devices.back()})};
    launch.ends.push_back(MilestoneOf(code->cluster, id, share.results[0]));
  }
  auto binding = std::make_unique<ArrayBinding>(*cluster, code, code->shape_only, std::move(bound));
  launch.execution = std::make_shared<Execution>(*cluster, code->shape_only.loaded,
                                                 std::move(devices), std::move(binding));
  launch.execution->Start();
  return launch;
}

}  // namespace podsim
