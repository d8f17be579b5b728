// One attempt of a distributed job: its ranks' ops, and their hosts.
//
// Whoever runs the hosts calls Next, lets the rank that it names run, and passes on what that rank
// issues and then waits for. A host's own code takes no time, and one host runs at a time. When
// nothing is left that could end any wait, that is a hang, and it is reported at once.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "podsim/fakes/ranks/op_graph.h"

namespace podsim::ranks {

struct HostWait {
  // For people, such as "waits in .item() at train.py:9".
  std::string text;
  std::vector<OpId> ops;
  // It also lasts until Signal is called.
  bool needs_signal = false;
  // It ends with kDeviceLost if the rank's device has died.
  bool uses_device = false;
  std::optional<Duration> timeout;
  // The script did not ask for this timeout, and so a hang is reported before it.
  bool is_timeout_default = false;
  // No real host would wait here. It ends with kTimeout if the job would otherwise hang.
  bool is_optional = false;
};

struct Turn {
  enum class Outcome : uint8_t {
    kDone,
    // Of the wait itself.
    kTimeout,
    // One of the calls that it waited for timed out.
    kCallFailed,
    kDeviceLost,
    // These two end the process, whatever it waits for: by a call's timeout, or by its host's
    // death.
    kAborted,
    kHostLost,
  };

  int rank = 0;
  Outcome outcome = Outcome::kDone;
  std::string message;
};

class RankJob final : private EventHandler {
 public:
  // As for an OpGraph.
  RankJob(Cluster& cluster, const std::vector<int>& devices, JobTotals& totals, bool keeps_history);

  OpGraph& graph() { return graph_; }

  // Makes the rank live, and ready for its first turn.
  void Start(int rank);
  std::vector<int64_t> Issue(int rank, RankOp op);
  // These two end a rank's turn. `text` says how it has left, for a report.
  void Wait(int rank, HostWait wait);
  void Leave(int rank, std::string text);
  void Signal(int rank);
  void Abandon();

  // Runs the clock until some rank can go on. Refuses a hang or a mismatch.
  absl::StatusOr<Turn> Next();
  // As if nothing could end the present waits.
  absl::Status ExplainHang() const;

 private:
  struct Host {
    std::string text = "has not started";
    std::optional<HostWait> wait;
    // Those of the wait's ops that have not ended.
    std::set<OpId> open;
    // Changes with each wait, which voids its timer.
    uint64_t ticket = 0;
    std::vector<OpId> waited_for;
    // Its device's deaths when it started.
    int deaths = 0;
    bool has_left = false;
  };

  void Fire(uint64_t tag) override;
  bool Wants(uint64_t tag) const override;

  void OpEnded(int rank, OpId op);
  void CheckDevice(int rank);
  void WakeIfOver(int rank);
  void Wake(int rank, Turn::Outcome outcome, std::string message = {});
  // For when nothing is running. Gives whether the job can go on.
  bool Unstall();

  Simulation& simulation_;
  OpGraph graph_;
  std::vector<Host> hosts_;
  // By the order in which they go.
  std::map<std::pair<uint64_t, int>, Turn> turns_;
  int asked_timeouts_ = 0;
  bool is_abandoned_ = false;
  Watch devices_watch_;
};

}  // namespace podsim::ranks
