#include "podsim/fakes/ranks/rank_job.h"

#include <algorithm>
#include <utility>

#include "podsim/fakes/ranks/hang_report.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/random.h"
#include "podsim/sim/base/support/text.h"

namespace podsim::ranks {
namespace {

using Outcome = Turn::Outcome;

constexpr int kRankBits = 20;

bool HasAskedTimeout(const HostWait& wait) {
  return wait.timeout && !wait.is_timeout_default && !wait.is_optional;
}

}  // namespace

RankJob::RankJob(Cluster& cluster, const std::vector<int>& devices, JobTotals& totals,
                 bool keeps_history)
    : simulation_(cluster.simulation()),
      graph_(cluster, devices, totals, keeps_history),
      hosts_(devices.size()) {
  PODSIM_CHECK(devices.size() < (size_t{1} << kRankBits));
  graph_.on_end = [this](int rank, OpId op) { OpEnded(rank, op); };
  devices_watch_ = simulation_.device_watchers.Add([this](const std::vector<int>& /*devices*/) {
    for (int rank = 0; rank < std::ssize(hosts_); ++rank) CheckDevice(rank);
  });
}

void RankJob::Start(int rank) {
  graph_.MakeLive(rank);
  hosts_[rank].deaths = simulation_.DeathsOf(graph_.ranks()[rank].device);
  Wait(rank, {.text = "has not started"});
}

std::vector<int64_t> RankJob::Issue(int rank, RankOp op) {
  return graph_.Add(rank, std::move(op), std::exchange(hosts_.at(rank).waited_for, {}));
}

void RankJob::Wait(int rank, HostWait wait) {
  Host& host = hosts_.at(rank);
  PODSIM_CHECK(!host.wait && !host.has_left);
  host.text = wait.text;
  host.open.clear();
  for (const OpId op : wait.ops) {
    if (!graph_.HasEnded(rank, op)) host.open.insert(op);
  }
  if (wait.timeout) {
    const uint64_t tag = (host.ticket << kRankBits) | static_cast<uint64_t>(rank);
    simulation_.engine.After(wait.timeout->count(), Who(Actor::kHost, rank), this, tag);
  }
  asked_timeouts_ += HasAskedTimeout(wait) ? 1 : 0;
  host.wait = std::move(wait);
  CheckDevice(rank);
  WakeIfOver(rank);
}

void RankJob::Leave(int rank, std::string text) {
  hosts_.at(rank).text = std::move(text);
  hosts_[rank].has_left = true;
}

void RankJob::Signal(int rank) {
  if (!hosts_.at(rank).wait) return;
  hosts_[rank].wait->needs_signal = false;
  WakeIfOver(rank);
}

void RankJob::Abandon() {
  is_abandoned_ = true;
  devices_watch_.reset();
  graph_.Abandon();
}

void RankJob::OpEnded(int rank, OpId op) {
  Host& host = hosts_[rank];
  const auto failure = graph_.ranks()[rank].failures.find(op);
  const bool is_fatal =
      failure != graph_.ranks()[rank].failures.end() && graph_.node(rank, op).op.is_timeout_fatal;
  if (is_fatal && !host.has_left) Wake(rank, Outcome::kAborted, failure->second);
  host.open.erase(op);
  WakeIfOver(rank);
}

void RankJob::CheckDevice(int rank) {
  const Host& host = hosts_[rank];
  if (!host.wait) return;
  Engine& engine = simulation_.engine;
  const int device = graph_.ranks()[rank].device;
  const std::set<int>& dead = engine.faults().dead();
  const std::string when = Cat(
      " died at ", FormatTime(Duration(engine.faults().DeathOf(device).value_or(engine.now()))));
  const std::optional<int> cpu = engine.topology().HostCpuOf(device);
  if (cpu && dead.contains(*cpu)) {
    Wake(rank, Outcome::kHostLost, Cat("its host", when));
  } else if (host.wait->uses_device &&
             (dead.contains(device) || simulation_.DeathsOf(device) != host.deaths)) {
    Wake(rank, Outcome::kDeviceLost, Cat(engine.NameDevices({device}), when));
  }
}

void RankJob::WakeIfOver(int rank) {
  Host& host = hosts_[rank];
  if (!host.wait || !host.open.empty() || host.wait->needs_signal) return;
  const std::map<OpId, std::string>& failures = graph_.ranks()[rank].failures;
  const auto failed =
      std::ranges::find_if(host.wait->ops, [&](OpId op) { return failures.contains(op); });
  host.waited_for.insert(host.waited_for.end(), host.wait->ops.begin(), host.wait->ops.end());
  if (failed == host.wait->ops.end()) {
    Wake(rank, Outcome::kDone);
  } else {
    Wake(rank, Outcome::kCallFailed, failures.at(*failed));
  }
}

void RankJob::Wake(int rank, Outcome outcome, std::string message) {
  Host& host = hosts_[rank];
  if (host.wait && HasAskedTimeout(*host.wait)) --asked_timeouts_;
  if (!host.wait) std::erase_if(turns_, [&](const auto& turn) { return turn.second.rank == rank; });
  host.wait.reset();
  ++host.ticket;
  const uint64_t seed = simulation_.engine.seed();
  const uint64_t order = seed == 0 ? 0 : Mix(Mix(seed, rank), host.ticket);
  turns_[{order, rank}] = {rank, outcome, std::move(message)};
}

bool RankJob::Wants(uint64_t tag) const {
  return !is_abandoned_ && hosts_[tag % (1 << kRankBits)].ticket == tag >> kRankBits;
}

void RankJob::Fire(uint64_t tag) {
  Wake(static_cast<int>(tag % (1 << kRankBits)), Outcome::kTimeout);
}

bool RankJob::Unstall() {
  for (int rank = 0; rank < std::ssize(hosts_); ++rank) {
    if (hosts_[rank].wait && hosts_[rank].wait->is_optional) Wake(rank, Outcome::kTimeout);
  }
  if (!turns_.empty()) return true;
  // What a fault has caused is no mistake of the script's, which learns of it through its timeouts.
  const bool has_fault = graph_.is_struck() || !simulation_.engine.faults().dead().empty();
  return has_fault && graph_.FindMismatch(/*even_if_early=*/true) == nullptr &&
         simulation_.engine.Step();
}

absl::StatusOr<Turn> RankJob::Next() {
  Engine& engine = simulation_.engine;
  simulation_.RenewWorkLimit();
  if (const Meeting* meeting = graph_.FindMismatch(/*even_if_early=*/false))
    return ReportMismatch(graph_, *meeting);
  while (turns_.empty()) {
    const bool goes_on = graph_.is_busy() || asked_timeouts_ > 0 ? engine.Step() : Unstall();
    PODSIM_RETURN_IF_ERROR(engine.refusal());
    if (!goes_on && turns_.empty()) return ExplainHang();
  }
  return std::move(turns_.extract(turns_.begin()).mapped());
}

absl::Status RankJob::ExplainHang() const {
  if (const Meeting* meeting = graph_.FindMismatch(/*even_if_early=*/true))
    return ReportMismatch(graph_, *meeting);
  std::vector<std::string> texts;
  texts.reserve(hosts_.size());
  for (const Host& host : hosts_) texts.push_back(host.text);
  return ReportHang(graph_, texts);
}

}  // namespace podsim::ranks
