#include "podsim/fakes/key_value_store.h"

#include <map>

#include "podsim/fakes/devices/harness.h"

namespace podsim {

// Named, because the store's State has these as members.
inline namespace key_value_parts {

struct Entry {
  std::optional<std::string> value;
  VectorClock clock;
  Signal readers;
};

// One use of a barrier.
struct BarrierRound {
  int needed = 0;
  // By host.
  std::map<int, VectorClock> present;
  std::optional<VectorClock> passed;
  // How many launches had been made by then.
  int64_t launch_count = 0;
  Signal waiters;
};

std::string DescribeBarrier(std::string_view name, const BarrierRound& round, int hosts) {
  std::vector<int> absent;
  for (int host = 0; host < hosts; ++host) {
    if (!round.present.contains(host)) absent.push_back(host);
  }
  return Cat("the barrier ", Quoted(name), ", which lacks ",
             absent.size() == 1 ? "host " : "hosts ", Ranges(absent));
}

}  // namespace key_value_parts

struct KeyValueStore::State {
  Entry& operator[](std::string_view key) { return entries[std::string(key)]; }

  Cluster& cluster;
  Harness& harness;
  Scheduler& scheduler;
  std::map<std::string, Entry> entries;
  std::map<std::string, std::shared_ptr<BarrierRound>> barriers;
};

KeyValueStore::KeyValueStore(Cluster& cluster)
    : state_(new State{cluster, Harness::Of(cluster), Harness::Of(cluster).scheduler()}) {}

KeyValueStore::~KeyValueStore() = default;

absl::Status KeyValueStore::Insert(std::string_view key, std::string value, bool overwrite) {
  PODSIM_RETURN_IF_ERROR(state_->scheduler.Yield());
  Entry& entry = (*state_)[key];
  if (entry.value && !overwrite)
    return Refuse(Reason::kAlreadyExists, "the store has the key ", Quoted(key), " already");
  entry.value = std::move(value);
  entry.clock = state_->harness.clock();
  state_->scheduler.Notify(entry.readers);
  return absl::OkStatus();
}

absl::StatusOr<std::string> KeyValueStore::Get(std::string_view key,
                                               std::optional<Duration> timeout) {
  PODSIM_RETURN_IF_ERROR(state_->scheduler.Yield());
  Entry& entry = (*state_)[key];
  PODSIM_RETURN_IF_ERROR(state_->scheduler.Block(
      entry.readers, {[&] { return entry.value.has_value(); },
                      [&] { return Cat("Get of ", Quoted(key)); }, timeout}));
  state_->harness.Learn(entry.clock);
  return *entry.value;
}

absl::StatusOr<std::optional<std::string>> KeyValueStore::TryGet(std::string_view key) {
  PODSIM_RETURN_IF_ERROR(state_->scheduler.Yield());
  const Entry& entry = (*state_)[key];
  if (!entry.value) PODSIM_RETURN_IF_ERROR(state_->scheduler.Missed(&entry, "TryGet"));
  if (entry.value) state_->harness.Learn(entry.clock);
  return entry.value;
}

absl::Status KeyValueStore::Delete(std::string_view key) {
  PODSIM_RETURN_IF_ERROR(state_->scheduler.Yield());
  (*state_)[key].value.reset();
  return absl::OkStatus();
}

// Each host leaves its vector clock in the open round. The last to arrive joins the clocks and
// wakes the others, and all go on with the joined clock. A host that times out withdraws from the
// round.
absl::Status KeyValueStore::Barrier(std::string_view name, std::optional<Duration> timeout,
                                    std::optional<int> hosts) {
  Scheduler& scheduler = state_->scheduler;
  const auto count = static_cast<int>(state_->cluster.topology().hosts().size());
  const int needed = hosts.value_or(count);
  if (!scheduler.is_on_host() || needed < 1 || needed > count) {
    return Misuse("the barrier ", Quoted(name), " is for 1 to ", count,
                  " hosts, each in its function");
  }
  PODSIM_RETURN_IF_ERROR(scheduler.Yield());
  std::shared_ptr<BarrierRound>& open = state_->barriers[std::string(name)];
  const bool starts_round = open == nullptr || open->passed || open->present.empty();
  if (starts_round) open = std::make_shared<BarrierRound>(BarrierRound{.needed = needed});
  const std::shared_ptr<BarrierRound> round = open;
  if (round->needed != needed)
    return Misuse("the barrier ", Quoted(name), " is for ", round->needed, " hosts, and not ",
                  needed);
  const int host = scheduler.current().number();
  round->present[host] = state_->harness.clock();
  if (std::ssize(round->present) == needed) {
    std::vector<VectorClock> clocks;
    for (const auto& [number, clock] : round->present) clocks.push_back(clock);
    round->passed = VectorClock::JoinAll(clocks, {});
    round->launch_count = state_->cluster.simulation().launch_count;
    scheduler.Notify(round->waiters);
    // The last to arrive has no head start.
    PODSIM_RETURN_IF_ERROR(scheduler.Yield());
  }
  absl::Status status = scheduler.Block(
      round->waiters, {[&] { return round->passed.has_value(); },
                       [&] { return DescribeBarrier(name, *round, count); }, timeout});
  if (status.ok()) {
    scheduler.current().clock = *round->passed;
    scheduler.current().resynchronised_at = round->launch_count;
  }
  round->present.erase(host);
  return status;
}

}  // namespace podsim
