// Adds up the bytes that many transfers put on each link, to time them in bulk (see bulk_flow.h):
//
//   LinkLoads loads(engine);
//   for (...) loads.AddSplitTransfer(from, to, bytes);
//   Pipeline pipeline = loads.ToPipeline(size, peers);

#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"

#include "podsim/sim/engine/core/engine.h"
#include "podsim/sim/engine/core/link_state.h"
#include "podsim/sim/engine/core/picos.h"
#include "podsim/sim/runtime/collectives/pipeline.h"
#include "podsim/sim/runtime/collectives/schedule.h"

namespace podsim {

// What the library's model needs to know of an exchange, besides its loads.
struct ExchangeSize {
  // The most that a device sends or receives, with what it keeps.
  int64_t bytes = 0;
  int64_t kept_bytes = 0;
  // The most others that it exchanges with.
  int peers = 0;
};

// Devices are indices. Routes and rates are those of the healthy machine.
class LinkLoads {
 public:
  explicit LinkLoads(Engine& engine) : engine_(engine) {}

  void AddTransfer(int from, int to, double bytes);
  // The same, but half goes each way where both ways round a torus are as short.
  void AddSplitTransfer(int from, int to, double bytes);
  // What is added later relays what came before, so their latencies add up.
  void BeginRelay();

  // For transfers that the caller routes.
  void AddToChannel(int channel, double bytes, bool is_on_fabric);
  void AddRouteLatency(Picos latency) { longest_route_ = std::max(longest_route_, latency); }
  void AddUnreachable(int from, int to);

  Picos latency() const { return Later(relay_latency_, longest_route_); }
  // How long the busiest link is taken, with no library.
  double BusiestPicos() const;
  Demand ToDemand(const ExchangeSize& size) const;
  // With the costs of the machine's library, if it has one. The caller adds who sends to whom.
  Pipeline ToPipeline(const ExchangeSize& size) const;

 private:
  // Transfers that stay on a fabric and those that leave it have different efficiencies.
  struct Load {
    double fabric_bytes = 0;
    double network_bytes = 0;
  };

  void AddRoute(const Route& route, double bytes, bool is_on_fabric);
  bool ShareAFabric(int from, int to) const;
  double PicosOn(int channel, double bytes) const;

  Engine& engine_;
  absl::flat_hash_map<int, Load> loads_;
  Picos relay_latency_ = 0;
  Picos longest_route_ = 0;
  bool leaves_fabric_ = false;
  std::optional<std::pair<int, int>> unreachable_;
  // Kept to save allocations.
  Route route_;
};

}  // namespace podsim
