// A deadlock is explained from the wait-for graph. If it has cycles, the devices on them are at
// fault, and the report shows one shortest cycle. Otherwise the fault lies with the devices that
// others wait for, and that wait for nothing themselves.
#include "podsim/sim/runtime/simulation/deadlock.h"

#include <algorithm>
#include <map>

#include "podsim/sim/base/refusal_details.h"
#include "podsim/sim/base/support/check.h"

namespace podsim {
namespace {

using Adjacency = std::vector<std::vector<int>>;

// A depth-first search. It appends the nodes that it newly reaches to `finished`, in post-order.
void SearchDepthFirst(const Adjacency& next, int start, std::vector<bool>& seen,
                      std::vector<int>& finished) {
  if (seen[start]) return;
  seen[start] = true;
  std::vector<std::pair<int, size_t>> path = {{start, 0}};
  while (!path.empty()) {
    auto& [node, edges_tried] = path.back();
    if (edges_tried == next[node].size()) {
      finished.push_back(node);
      path.pop_back();
      continue;
    }
    const int to = next[node][edges_tried];
    ++edges_tried;
    if (seen[to]) continue;
    seen[to] = true;
    path.emplace_back(to, 0);
  }
}

// Devices lead to their stalled ops, and those to the missing devices. With a node for each op, a
// collective of N devices takes N edges and not N squared.
class WaitGraph {
 public:
  WaitGraph(int devices, const std::vector<StalledOp>& stalled_ops)
      : devices_(devices), next_(devices + stalled_ops.size()), previous_(next_.size()) {
    int node = devices;
    for (const StalledOp& stalled : stalled_ops) {
      for (const auto& [device, what] : stalled.waiting) Connect(device, node);
      for (const int device : stalled.missing) Connect(node, device);
      ++node;
    }
  }

  // By Kosaraju's strongly connected components.
  std::vector<int> OnCycles() const {
    std::vector<bool> seen(next_.size());
    std::vector<int> order;
    for (int node = 0; node < std::ssize(next_); ++node) SearchDepthFirst(next_, node, seen, order);
    seen.assign(next_.size(), false);
    std::vector<int> devices;
    std::reverse(order.begin(), order.end());
    for (const int node : order) {
      std::vector<int> component;
      SearchDepthFirst(previous_, node, seen, component);
      if (component.size() <= 1) continue;
      for (const int member : component) {
        if (is_device(member)) devices.push_back(member);
      }
    }
    std::sort(devices.begin(), devices.end());
    return devices;
  }

  // Those that are waited for, and wait for nothing.
  std::vector<int> NeverArriving() const {
    std::vector<int> devices;
    for (int device = 0; device < devices_; ++device) {
      if (next_[device].empty() && !previous_[device].empty()) devices.push_back(device);
    }
    return devices;
  }

  // The devices of a shortest cycle through `start`, which is on one. A breadth-first search runs
  // backwards from `start` until it comes round to it again.
  std::vector<int> CycleFrom(int start) const {
    constexpr int kUnreached = -1;
    // For each node, its next step on a shortest path to `start`.
    std::vector<int> toward(next_.size(), kUnreached);
    std::vector<int> queue = {start};
    for (size_t done = 0; toward[start] == kUnreached; ++done) {
      PODSIM_CHECK(done < queue.size());
      for (const int from : previous_[queue[done]]) {
        if (toward[from] != kUnreached) continue;
        toward[from] = queue[done];
        queue.push_back(from);
      }
    }
    std::vector<int> cycle = {start};
    for (int node = toward[start]; node != start; node = toward[node]) {
      if (is_device(node)) cycle.push_back(node);
    }
    return cycle;
  }

 private:
  bool is_device(int node) const { return node < devices_; }

  void Connect(int from, int to) {
    next_[from].push_back(to);
    previous_[to].push_back(from);
  }

  int devices_;
  Adjacency next_;
  Adjacency previous_;
};

// One line for devices that do the same and wait for the same, or for a peer at the same distance.
std::vector<std::string> DescribeWaits(const Engine& engine,
                                       const std::vector<StalledOp>& stalled_ops) {
  struct Line {
    std::vector<int> devices;
    const std::vector<int>* missing = nullptr;
  };
  std::map<std::pair<std::string, std::string>, Line> by_missing;
  for (const StalledOp& stalled : stalled_ops) {
    const std::string missing = stalled.missing.empty() ? "members that the graph does not have"
                                                        : engine.NameDevices(stalled.missing);
    for (const auto& [device, what] : stalled.waiting) {
      Line& line = by_missing[{what, missing}];
      line.devices.push_back(device);
      line.missing = &stalled.missing;
    }
  }
  const auto id = [&](int device) { return engine.topology().device(device).id.value_or(0); };
  std::map<std::pair<std::string, int>, Line> by_distance;
  std::multimap<int, std::string> sorted;
  const auto add = [&](const Line& line, const std::string& what, const std::string& whom) {
    sorted.emplace(id(line.devices[0]),
                   Cat(engine.NameDevices(line.devices), ": ", what, ", waiting for ", whom));
  };
  for (const auto& [key, line] : by_missing) {
    if (line.devices.size() > 1 || line.missing->size() != 1) {
      add(line, key.first, key.second);
      continue;
    }
    const int distance = id(line.missing->front()) - id(line.devices[0]);
    Line& alike = by_distance[{key.first, distance}];
    alike.devices.push_back(line.devices[0]);
    alike.missing = line.missing;
  }
  for (auto& [key, line] : by_distance) {
    std::sort(line.devices.begin(), line.devices.end());
    const auto& [what, distance] = key;
    const std::string relative = Cat("its own id ", distance < 0 ? "- " : "+ ", std::abs(distance));
    add(line, what, line.devices.size() == 1 ? engine.NameDevices(*line.missing) : relative);
  }
  std::vector<std::string> lines;
  for (auto& [first, line] : sorted) lines.push_back(std::move(line));
  return lines;
}

void RecordStalls(Engine& engine, const std::vector<StalledOp>& stalled_ops) {
  for (const StalledOp& stalled : stalled_ops) {
    TraceDetails::Stall stall{.missing = stalled.missing, .time = Duration(engine.now())};
    for (const auto& [device, what] : stalled.waiting) {
      stall.devices.push_back(device);
      stall.ops.push_back(what);
    }
    engine.trace_details().stalls.push_back(std::move(stall));
  }
}

std::string DescribeCycle(const Engine& engine, const std::vector<int>& cycle) {
  constexpr size_t kMostShown = 8;
  const auto name = [&](int device) {
    const std::optional<int> id = engine.topology().device(device).id;
    return id ? Cat(*id) : engine.topology().ShortName(device);
  };
  std::string text;
  for (size_t i = 0; i < std::min(cycle.size(), kMostShown); ++i)
    Append(text, name(cycle[i]), " -> ");
  return Cat(text, cycle.size() > kMostShown ? "... -> " : "", name(cycle[0]));
}

// A device may be blocked in several async ops. The one that counts waits for its successor.
std::vector<BlockedDevice> WithTheirOps(const Topology& topology, const std::vector<int>& cycle,
                                        const std::vector<StalledOp>& stalled_ops) {
  std::map<int, size_t> positions;
  std::vector<BlockedDevice> blocked;
  for (const int device : cycle) {
    positions[device] = blocked.size();
    blocked.push_back({.device = topology.full_name(device)});
  }
  for (const StalledOp& stalled : stalled_ops) {
    for (const auto& [device, what] : stalled.waiting) {
      const auto on_cycle = positions.find(device);
      if (on_cycle == positions.end()) continue;
      const size_t position = on_cycle->second;
      const int successor = cycle[(position + 1) % cycle.size()];
      const bool waits_for_successor =
          std::ranges::find(stalled.missing, successor) != stalled.missing.end();
      if (waits_for_successor) blocked[position].op = what;
    }
  }
  return blocked;
}

}  // namespace

std::string SomeLines(const std::vector<std::string>& lines) {
  constexpr size_t kMostShown = 12;
  std::string text;
  for (size_t i = 0; i < std::min(lines.size(), kMostShown); ++i) Append(text, "\n  ", lines[i]);
  if (lines.size() > kMostShown) Append(text, "\n  ... and ", lines.size() - kMostShown, " more");
  return text;
}

absl::Status ReportDeadlock(Engine& engine, const std::vector<StalledOp>& stalled_ops,
                            const std::vector<std::string>& more) {
  if (engine.records_trace()) RecordStalls(engine, stalled_ops);
  const WaitGraph graph(engine.topology().device_count(), stalled_ops);
  std::vector<int> blamed = graph.OnCycles();
  std::vector<int> cycle;
  std::string cause = "no device has work that could end the wait";
  if (blamed.empty()) {
    blamed = graph.NeverArriving();
    if (!blamed.empty())
      cause = Cat(engine.NameDevices(blamed), " never arrive", blamed.size() == 1 ? "s" : "");
  } else {
    cycle = graph.CycleFrom(blamed[0]);
    engine.trace_details().cycle = cycle;
    cause = Cat("a cycle of waiting, ", DescribeCycle(engine, cycle));
    if (cycle.size() < blamed.size())
      Append(cause, ", and others among ", engine.NameDevices(blamed));
  }
  const std::string message = Cat("deadlock at ", FormatTime(Duration(engine.now())), ": ", cause,
                                  SomeLines(DescribeWaits(engine, stalled_ops)), SomeLines(more));
  return WithCycle(Refusal(Reason::kDeadlock, message, engine.IdsOf(blamed)),
                   WithTheirOps(engine.topology(), cycle, stalled_ops));
}

}  // namespace podsim
