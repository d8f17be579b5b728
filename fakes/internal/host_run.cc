#include "podsim/fakes/internal/host_run.h"

#include <map>

#include "podsim/fakes/internal/harness.h"

namespace podsim {
namespace {

class HostRun {
 public:
  HostRun(FakeCluster& cluster, const std::vector<HostFunction>& functions)
      : cluster_(cluster),
        simulation_(cluster.cluster().simulation()),
        harness_(Harness::Of(cluster.cluster())),
        functions_(functions),
        hosts_(functions.size()),
        old_hazards_(harness_.hazards().size()) {
    simulation_.driver_watch = [this](const std::vector<int>& devices) {
      for (const int device : devices) Update(cluster_.topology().host_of(device));
    };
    harness_.scheduler().on_deadlock = [this](const absl::Status& why) {
      // What hosts do as they unwind from a deadlock is no news.
      if (!sound_hazards_) sound_hazards_ = harness_.hazards().size();
      errors_.emplace_back(kNoHost, why);
    };
  }
  ~HostRun() {
    simulation_.driver_watch = nullptr;
    harness_.scheduler().on_deadlock = nullptr;
  }
  HostRun(const HostRun&) = delete;
  HostRun& operator=(const HostRun&) = delete;

  absl::Status Run() {
    for (int host = 0; host < std::ssize(hosts_); ++host) Update(host);
    harness_.scheduler().RunFibers([this] { return !returning_.empty(); });
    if (sound_hazards_.value_or(harness_.hazards().size()) > old_hazards_)
      return harness_.hazards()[old_hazards_];
    return errors_.empty() ? absl::OkStatus() : errors_[0].second;
  }

 private:
  static constexpr int kNoHost = -1;

  struct HostState {
    // Of its present life, while that runs.
    Fiber* fiber = nullptr;
    int lives = 0;
    bool is_down = false;
    bool is_finished = false;
  };

  // A host lives while its CPU:0 does, or without one, any of its devices.
  std::vector<int> VitalDevices(int host) const {
    const std::vector<int>& devices = cluster_.topology().hosts()[host].devices;
    const std::optional<int> cpu = cluster_.topology().HostCpuOf(devices[0]);
    return cpu ? std::vector{*cpu} : devices;
  }

  void Update(int host) {
    if (host >= std::ssize(hosts_) || hosts_[host].is_finished) return;
    HostState& state = hosts_[host];
    Engine& engine = simulation_.engine;
    const std::vector<int> vital = VitalDevices(host);
    if (!std::all_of(vital.begin(), vital.end(),
                     [&](int device) { return engine.links().is_dead[device]; })) {
      if (std::exchange(state.is_down, false) || state.lives == 0) Start(host);
      return;
    }
    if (!std::exchange(state.is_down, true)) {
      const Topology::Host& lost = cluster_.topology().hosts()[host];
      const absl::Status why = WithContext(lost.name, engine.Lost(lost.devices));
      errors_.emplace_back(host, why);
      if (state.fiber != nullptr)
        harness_.scheduler().Doom(*std::exchange(state.fiber, nullptr), why);
    }
    const bool returns = std::any_of(
        vital.begin(), vital.end(), [&](int device) { return engine.faults().WillRevive(device); });
    returns ? void(returning_.insert(host)) : void(returning_.erase(host));
  }

  void Start(int host) {
    returning_.erase(host);
    std::erase_if(errors_, [&](const auto& error) { return error.first == host; });
    const int life = hosts_[host].lives++;
    hosts_[host].fiber = &harness_.scheduler().Spawn(Cat("host ", host), host, [this, host, life] {
      Host self(cluster_, host, life);
      Fiber& fiber = harness_.scheduler().current();
      const absl::Status status = fiber.doom.ok() ? functions_[host](self) : fiber.doom;
      if (hosts_[host].fiber != &fiber) return;
      hosts_[host] = {.lives = life + 1, .is_finished = true};
      if (!status.ok()) errors_.emplace_back(host, WithContext(fiber.name, status));
    });
  }

  FakeCluster& cluster_;
  Simulation& simulation_;
  Harness& harness_;
  const std::vector<HostFunction>& functions_;
  std::vector<HostState> hosts_;
  // Those that are down, and will be back.
  std::set<int> returning_;
  // In order of time, each with its host.
  std::vector<std::pair<int, absl::Status>> errors_;
  size_t old_hazards_;
  std::optional<size_t> sound_hazards_;
};

}  // namespace

absl::Status RunHosts(FakeCluster& cluster, const std::vector<HostFunction>& functions) {
  return HostRun(cluster, functions).Run();
}

}  // namespace podsim
