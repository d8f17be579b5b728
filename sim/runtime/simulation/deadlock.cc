#include "podsim/sim/runtime/simulation/deadlock.h"

#include <map>

#include "podsim/sim/base/support/check.h"

namespace podsim {
namespace {

using Adjacency = std::vector<std::vector<int>>;

// Appends what `start` newly reaches, each node after all that it leads to.
void Explore(const Adjacency& next, int start, std::vector<bool>& seen,
             std::vector<int>& finished) {
  if (seen[start]) return;
  seen[start] = true;
  std::vector<std::pair<int, size_t>> path = {{start, 0}};
  while (!path.empty()) {
    auto& [node, tried] = path.back();
    if (tried == next[node].size()) {
      finished.push_back(node);
      path.pop_back();
    } else if (const int to = next[node][tried++]; !seen[to]) {
      seen[to] = true;
      path.emplace_back(to, 0);
    }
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
    for (int node = 0; node < std::ssize(next_); ++node) Explore(next_, node, seen, order);
    seen.assign(next_.size(), false);
    std::vector<int> devices;
    std::reverse(order.begin(), order.end());
    for (const int node : order) {
      std::vector<int> component;
      Explore(previous_, node, seen, component);
      std::copy_if(component.begin(), component.end(), std::back_inserter(devices),
                   [&](int member) { return component.size() > 1 && member < devices_; });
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

  // The devices of a shortest cycle, from `start`, which is on one.
  std::vector<int> CycleFrom(int start) const {
    std::vector<int> toward(next_.size(), -1);
    std::vector<int> queue = {start};
    for (size_t done = 0; toward[start] < 0; ++done) {
      for (const int from : previous_[queue[done]]) {
        if (toward[from] >= 0) continue;
        toward[from] = queue[done];
        queue.push_back(from);
      }
    }
    std::vector<int> cycle = {start};
    while (toward[toward[cycle.back()]] != start) cycle.push_back(toward[toward[cycle.back()]]);
    return cycle;
  }

 private:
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
    Line& alike = by_distance[{key.first, id(line.missing->front()) - id(line.devices[0])}];
    alike.devices.push_back(line.devices[0]);
    alike.missing = line.missing;
  }
  for (auto& [key, line] : by_distance) {
    std::sort(line.devices.begin(), line.devices.end());
    add(line, key.first,
        line.devices.size() == 1
            ? engine.NameDevices(*line.missing)
            : Cat("its own id ", key.second < 0 ? "- " : "+ ", std::abs(key.second)));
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
  std::string cause = "no device has work that could end the wait";
  if (!blamed.empty()) {
    const std::vector<int> cycle = graph.CycleFrom(blamed[0]);
    engine.trace_details().cycle = cycle;
    cause = Cat("a cycle of waiting, ", DescribeCycle(engine, cycle));
    if (cycle.size() < blamed.size())
      Append(cause, ", and others among ", engine.NameDevices(blamed));
  } else if (blamed = graph.NeverArriving(); !blamed.empty()) {
    cause = Cat(engine.NameDevices(blamed), " never arrive", blamed.size() == 1 ? "s" : "");
  }
  return Refusal(Reason::kDeadlock,
                 Cat("deadlock at ", FormatTime(Duration(engine.now())), ": ", cause,
                     SomeLines(DescribeWaits(engine, stalled_ops)), SomeLines(more)),
                 engine.IdsOf(blamed));
}

}  // namespace podsim
