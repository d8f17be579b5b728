#include "podsim/sim/runtime/collective.h"

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/runtime/simulation/simulation.h"

namespace podsim {
namespace {

template <typename... Pieces>
absl::Status InvalidCollective(const Pieces&... pieces) {
  return Refuse(Reason::kInvalidCollective, pieces...);
}

// The share of the size that must cross each device's link.
double BusFactor(CollectiveOp op, double members) {
  if (op == CollectiveOp::kBroadcast || op == CollectiveOp::kReduce ||
      op == CollectiveOp::kCollectivePermute)
    return 1;
  return (op == CollectiveOp::kAllReduce ? 2 : 1) * (members - 1) / members;
}

// Makes the call of every member of every group, and waits for them all. A call's tag is its
// group's number and its device's index.
class CollectiveDriver final : private Waiter {
 public:
  CollectiveDriver(Simulation& simulation, const CollectiveRequest& request)
      : simulation_(simulation),
        engine_(simulation.engine),
        topology_(engine_.topology()),
        request_(request) {}

  absl::StatusOr<CollectiveResult> Run() {
    PODSIM_RETURN_IF_ERROR(engine_.refusal());
    PODSIM_RETURN_IF_ERROR(FindGroups());
    PODSIM_RETURN_IF_ERROR(MakeCalls());
    start_ = engine_.now();
    for (size_t number = 0; number < groups_.size(); ++number) {
      for (const int member : groups_[number]->members) {
        ++open_;
        simulation_.rendezvous.Arrive(
            {{member, this, TagOf(number, member)}, groups_[number], &CallOf(member)}, 0);
      }
    }
    const WaitCondition ended{.is_over = [&] { return open_ == 0 || !failure_.ok(); },
                              .describe = [] { return "RunCollective"; },
                              .lists_main_thread = false};
    const absl::Status waited = simulation_.scheduler.Block(waiting_, ended);
    failure_.Update(waited);
    failure_.Update(engine_.refusal());
    PODSIM_RETURN_IF_ERROR(failure_);
    return std::move(result_);
  }

  // The calls that a failure leaves open point at this object.
  ~CollectiveDriver() {
    if (open_ > 0)
      simulation_.rendezvous.Cancel(
          this, Refusal(Reason::kCancelled, "another group of the collective failed"));
  }
  CollectiveDriver(const CollectiveDriver&) = delete;
  CollectiveDriver& operator=(const CollectiveDriver&) = delete;

 private:
  static uint64_t TagOf(size_t group, int device) { return (group << 32) | device; }
  static size_t GroupIn(uint64_t tag) { return tag >> 32; }
  static int DeviceIn(uint64_t tag) { return static_cast<int>(tag & 0xffffffff); }

  absl::Status FindGroups() {
    if (topology_.numbered().empty()) return InvalidCollective("no device has an id");
    if (request_.groups.empty()) groups_ = {simulation_.rendezvous.Everyone()};
    for (const std::vector<int>& ids : request_.groups) {
      PODSIM_ASSIGN_OR_RETURN(groups_.emplace_back(), simulation_.rendezvous.GroupOf(ids));
      if (ids.size() != request_.groups[0].size() && request_.spec.op != CollectiveOp::kAllReduce) {
        return InvalidCollective("the groups of ", NameOf(request_.spec.op),
                                 " must be of one size, but there are ", request_.groups[0].size(),
                                 " and ", ids.size());
      }
    }
    if (groups_.size() > 1 && request_.spec.op == CollectiveOp::kCollectivePermute) {
      return InvalidCollective("collective_permute takes pairs, and no more than one group");
    }
    return absl::OkStatus();
  }

  absl::Status MakeCalls() {
    if (request_.bytes < 0) return InvalidCollective("the size is negative");
    const std::vector<int>& devices = topology_.numbered();
    if (!request_.sizes.empty() && request_.sizes.size() != devices.size()) {
      return InvalidCollective("there are ", Counted(std::ssize(request_.sizes), "list"),
                               " of sizes for ", Counted(std::ssize(devices), "device"));
    }
    if (SharesOneCall()) {
      calls_[0] = {request_.spec, std::nullopt, request_.bytes};
      return absl::OkStatus();
    }
    for (size_t i = 0; i < devices.size(); ++i) {
      CollectiveSpec& spec = calls_[devices[i]].spec;
      spec = request_.spec;
      if (!request_.sizes.empty()) spec.send_sizes = request_.sizes[i];
    }
    if (request_.inputs.empty()) return absl::OkStatus();
    if (request_.inputs.size() != devices.size()) {
      return InvalidCollective("there are ", Counted(std::ssize(request_.inputs), "input"), " for ",
                               Counted(std::ssize(devices), "device"));
    }
    std::vector<int> memberships(topology_.device_count());
    for (const Group* group : groups_) {
      for (const int member : group->members) ++memberships[member];
    }
    for (size_t i = 0; i < devices.size(); ++i) {
      if (memberships[devices[i]] != 1) {
        return InvalidCollective("with inputs, each device is in one group, but ",
                                 engine_.NameDevices({devices[i]}), " is in ",
                                 memberships[devices[i]]);
      }
      calls_[devices[i]].input = request_.inputs[i];
    }
    result_.outputs.resize(topology_.id_limit());
    return absl::OkStatus();
  }

  bool SharesOneCall() const { return request_.inputs.empty() && request_.sizes.empty(); }

  const CollectiveCall& CallOf(int device) const { return calls_.at(SharesOneCall() ? 0 : device); }

  std::string Locate(uint64_t tag) const override { return Cat("group ", GroupIn(tag)); }

  void Ended(uint64_t tag, const Ending& ending) override {
    --open_;
    failure_.Update(ending.status);
    simulation_.scheduler.Notify(waiting_);
    if (!failure_.ok()) return;
    const int device = DeviceIn(tag);
    const CollectiveCall& call = CallOf(device);
    const auto members = static_cast<int>(groups_[GroupIn(tag)]->members.size());
    if (call.input && ending.has_result) {
      result_.outputs[*topology_.device(device).id] =
          ending.output != nullptr
              ? *ending.output
              : *Tensor::ShapeOnly(call.input->dtype(),
                                   *OutputShape(call.spec, call.input->shape(), members));
    }
    engine_.trace_hash().Add(tag, engine_.now());
    if (engine_.records_trace()) {
      engine_.Record(
          TraceEvent{device, "", call.ToString(), Duration(start_), Duration(engine_.now())});
    }
    // Of groups that end together, the first is reported.
    const std::pair lateness(engine_.now(), ~tag);
    if (lateness < latest_) return;
    latest_ = lateness;
    result_.time = Duration(engine_.now() - start_);
    result_.algorithm = ending.algorithm;
    const double seconds = std::chrono::duration<double>(result_.time).count();
    const double bus_bytes =
        static_cast<double>(call.BytesAmong(members)) * BusFactor(call.spec.op, members);
    result_.bus_bandwidth = seconds == 0 ? 0 : bus_bytes / seconds;
  }

  Simulation& simulation_;
  Engine& engine_;
  const Topology& topology_;
  const CollectiveRequest& request_;
  std::vector<const Group*> groups_;
  // By device, unless all share the first.
  std::map<int, CollectiveCall> calls_;
  Picos start_ = 0;
  std::pair<Picos, uint64_t> latest_;
  int64_t open_ = 0;
  Signal waiting_;
  absl::Status failure_;
  CollectiveResult result_;
};

}  // namespace

absl::StatusOr<CollectiveResult> RunCollective(Cluster& cluster, const CollectiveRequest& request) {
  return RunCollectiveIn(cluster.simulation(), request);
}

absl::StatusOr<CollectiveResult> RunCollectiveIn(Simulation& simulation,
                                                 const CollectiveRequest& request) {
  return CollectiveDriver(simulation, request).Run();
}

}  // namespace podsim
