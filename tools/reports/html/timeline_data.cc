// A trace, made small: devices that do the same share their rows, and one row sums up all of them.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/engine/link_spans.h"
#include "podsim/tools/reports/html/drawings.h"

namespace podsim {
namespace {

// Times are nanoseconds.
struct DrawnSpan {
  auto operator<=>(const DrawnSpan&) const = default;

  double start = 0;
  double length = 0;
  double waited = 0;
  std::string name;
  bool is_critical = false;
};
using DrawnSpans = std::vector<DrawnSpan>;
// By the name of the stream.
using DrawnTracks = std::map<std::string_view, DrawnSpans>;

double DrawnTime(Duration time) { return static_cast<double>(ToNanoseconds(time)); }

DrawnSpan SpanBetween(Duration start, Duration end, std::string name) {
  return {.start = DrawnTime(start),
          .length = DrawnTime(end) - DrawnTime(start),
          .name = std::move(name)};
}

class Timeline {
 public:
  explicit Timeline(const StepTrace& trace) : trace_(trace), topology_(trace.topology) {
    AddOps();
    AddTransfers();
    AddMemory();
    AddStalls();
  }

  std::string Write() {
    out_.BeginObject().Member("end", end_).Member("opCount", trace_.events.size());
    out_.Member("criticalCount", critical_count_);
    out_.Member("isCut", trace_.events.size() >= TimelineLimit(topology_));
    out_.Member("lacksLaterTransfers", trace_.details.is_cut);
    WriteDevices();
    WriteActivity();
    WriteLinks();
    WriteMemory();
    if (!stalls_.empty()) WriteDeadlock();
    std::vector<std::string_view> names(name_numbers_.size());
    for (const auto& [name, number] : name_numbers_) names[number] = name;
    return out_.Member("names", names).EndObject().Take();
  }

 private:
  static constexpr size_t kMostUngrouped = 8;

  struct Stall {
    std::string_view op;
    const std::vector<int>* missing = nullptr;
  };

  void ExtendTo(Duration time) { end_ = std::max(end_, DrawnTime(time)); }

  void AddOps() {
    std::vector<bool> is_critical(trace_.events.size());
    for (const size_t position : CriticalPath(trace_.events)) is_critical[position] = true;
    for (size_t i = 0; i < trace_.events.size(); ++i) {
      const TraceEvent& event = trace_.events[i];
      DrawnSpan span = SpanBetween(event.start, event.end, event.name);
      span.waited = DrawnTime(event.waited);
      span.is_critical = is_critical[i];
      if (span.is_critical) ++critical_count_;
      devices_[event.device][Trim(event.track)].push_back(std::move(span));
      ExtendTo(event.end);
    }
  }

  void AddTransfers() {
    for (const LinkSpan& span : LinkSpans(trace_.details.transfers, topology_)) {
      const std::string link =
          Cat(topology_.NodeName(span.from), " > ", topology_.NodeName(span.to));
      links_[link].push_back(SpanBetween(span.start, span.end, FormatBytes(span.bytes)));
    }
    for (const TraceDetails::Transfer& transfer : trace_.details.transfers) ExtendTo(transfer.end);
  }

  void AddMemory() {
    for (const TraceDetails::MemoryUse& use : trace_.details.memory) {
      const std::string name = Cat(topology_.ShortName(use.device), " memory");
      memory_[name].push_back({DrawnTime(use.time), static_cast<double>(use.bytes)});
      ExtendTo(use.time);
    }
  }

  void AddStalls() {
    for (const TraceDetails::Stall& stall : trace_.details.stalls) {
      for (size_t i = 0; i < stall.devices.size(); ++i)
        stalls_.emplace(stall.devices[i], Stall{stall.ops[i], &stall.missing});
      ExtendTo(stall.time);
    }
  }

  // The page has each name once, and spans refer to it by its position.
  size_t NumberOfName(std::string_view name) {
    const size_t next = name_numbers_.size();
    return name_numbers_.try_emplace(name, next).first->second;
  }

  // Each is [start, length, name, waited, is critical], less the last ones where they are 0.
  void WriteSpans(const DrawnSpans& spans) {
    out_.Key("spans").BeginArray();
    for (const DrawnSpan& span : spans) {
      out_.BeginArray().Value(span.start).Value(span.length);
      out_.Value(NumberOfName(span.name));
      if (span.waited > 0 || span.is_critical) out_.Value(span.waited);
      if (span.is_critical) out_.Value(1);
      out_.EndArray();
    }
    out_.EndArray();
  }

  void WriteDeviceLabel(int device) {
    out_.Member("device", topology_.ShortName(device)).Member("id", topology_.device(device).id);
  }

  // In order of their first devices.
  std::vector<std::vector<int>> GroupsOfAlikeDevices() const {
    const auto is_less = [](const DrawnTracks* a, const DrawnTracks* b) { return *a < *b; };
    std::map<const DrawnTracks*, size_t, decltype(is_less)> positions;
    std::vector<std::vector<int>> groups;
    for (const auto& [device, tracks] : devices_) {
      const auto [found, is_new] = positions.try_emplace(&tracks, groups.size());
      if (is_new || devices_.size() <= kMostUngrouped) {
        groups.push_back({device});
      } else {
        groups[found->second].push_back(device);
      }
    }
    return groups;
  }

  // Those on the critical path have the first claim to a row.
  void WriteDevices() {
    constexpr size_t kMostGroups = 48;
    constexpr size_t kMostSpans = 30000;
    std::vector<std::vector<int>> groups = GroupsOfAlikeDevices();
    std::ranges::stable_partition(groups, [&](const std::vector<int>& group) {
      return std::ranges::any_of(devices_[group[0]], [](const auto& track) {
        return std::ranges::any_of(track.second, &DrawnSpan::is_critical);
      });
    });
    size_t kept = 0;
    size_t spans = 0;
    while (kept < std::min(groups.size(), kMostGroups) && spans < kMostSpans) {
      for (const auto& track : devices_[groups[kept][0]]) spans += track.second.size();
      ++kept;
    }
    groups.resize(kept);
    std::ranges::sort(groups);
    out_.Member("deviceCount", devices_.size()).Key("groups").BeginArray();
    for (const std::vector<int>& group : groups) {
      std::vector<int> ids;
      for (const int device : group) {
        if (const std::optional<int> id = topology_.device(device).id) ids.push_back(*id);
      }
      std::ranges::sort(ids);
      out_.BeginObject().Member("count", group.size()).Member("ids", Ranges(ids));
      WriteDeviceLabel(group[0]);
      out_.Key("tracks").BeginArray();
      for (const auto& [name, spans] : devices_[group[0]]) {
        out_.BeginObject().Member("name", name);
        WriteSpans(spans);
        out_.EndObject();
      }
      out_.EndArray().EndObject();
    }
    out_.EndArray();
  }

  // For each equal part of the run: the mean number of ops that work, and that wait.
  void WriteActivity() {
    constexpr size_t kParts = 256;
    if (devices_.size() <= kMostUngrouped || end_ == 0) return;
    constexpr size_t kWorking = 0;
    constexpr size_t kWaiting = 1;
    std::vector<std::array<double, 2>> parts(kParts);
    const auto add = [&](size_t state, double from, double to) {
      from *= kParts / end_;
      to *= kParts / end_;
      for (auto i = static_cast<size_t>(from); i < kParts && static_cast<double>(i) < to; ++i) {
        const auto start = static_cast<double>(i);
        parts[i][state] += std::min(to, start + 1) - std::max(from, start);
      }
    };
    for (const auto& [device, tracks] : devices_) {
      for (const auto& [name, spans] : tracks) {
        for (const DrawnSpan& span : spans) {
          add(kWorking, span.start + span.waited, span.start + span.length);
          add(kWaiting, span.start, span.start + span.waited);
        }
      }
    }
    out_.Key("activity").BeginArray();
    for (const auto& [working, waiting] : parts)
      out_.Value(std::array{std::round(working * 10) / 10, std::round(waiting * 10) / 10});
    out_.EndArray();
  }

  // The names of the few with the highest scores.
  template <typename Series, typename Score>
  static std::vector<std::string> Highest(const Series& series, size_t most, Score score) {
    std::multimap<double, std::string_view, std::greater<>> ranked;
    for (const auto& [name, points] : series) ranked.emplace(score(points), name);
    std::vector<std::string> names;
    for (const auto& entry : ranked) {
      if (names.size() < most) names.emplace_back(entry.second);
    }
    return names;
  }

  void WriteLinks() {
    constexpr size_t kMostLinks = 8;
    const auto busy_time = [](const DrawnSpans& spans) {
      double sum = 0;
      for (const DrawnSpan& span : spans) sum += span.length;
      return sum;
    };
    out_.Member("linkCount", links_.size()).Key("links").BeginArray();
    for (const std::string& name : Highest(links_, kMostLinks, busy_time)) {
      out_.BeginObject().Member("name", name);
      WriteSpans(links_[name]);
      out_.EndObject();
    }
    out_.EndArray();
  }

  void WriteMemory() {
    constexpr size_t kMostDevices = 4;
    const auto peak = [](const std::vector<std::array<double, 2>>& points) {
      return std::ranges::max(points, {}, [](const auto& point) { return point[1]; })[1];
    };
    out_.Member("memoryCount", memory_.size()).Key("memory").BeginArray();
    for (const std::string& name : Highest(memory_, kMostDevices, peak))
      out_.BeginObject().Member("name", name).Member("points", memory_[name]).EndObject();
    out_.EndArray();
  }

  void WriteStall(int device) {
    constexpr size_t kMostPeers = 16;
    const Stall& stall = stalls_.at(device);
    out_.BeginObject().Member("op", stall.op);
    WriteDeviceLabel(device);
    out_.Member("missing", stall.missing->size()).Key("waitsFor").BeginArray();
    for (const int peer : absl::MakeConstSpan(*stall.missing).subspan(0, kMostPeers)) {
      out_.BeginObject();
      WriteDeviceLabel(peer);
      out_.EndObject();
    }
    out_.EndArray().EndObject();
  }

  void WriteDeadlock() {
    constexpr size_t kMostListed = 8;
    const std::vector<int>& cycle = trace_.details.cycle;
    out_.Key("deadlock").BeginObject().Member("stalledCount", stalls_.size());
    out_.Member("cycleLength", cycle.size()).Key("cycle").BeginArray();
    for (const int device : absl::MakeConstSpan(cycle).subspan(0, kMostListed)) WriteStall(device);
    out_.EndArray().Key("others").BeginArray();
    const std::set<int> on_cycle(cycle.begin(), cycle.end());
    size_t listed = 0;
    for (const auto& [device, stall] : stalls_) {
      if (listed == kMostListed) break;
      if (on_cycle.contains(device)) continue;
      WriteStall(device);
      ++listed;
    }
    out_.EndArray().EndObject();
  }

  const StepTrace& trace_;
  const Topology& topology_;
  std::map<int, DrawnTracks> devices_;
  std::map<std::string, DrawnSpans> links_;
  // Times and bytes.
  std::map<std::string, std::vector<std::array<double, 2>>> memory_;
  // By device. Of several ops in which one is blocked, the first.
  std::map<int, Stall> stalls_;
  std::map<std::string_view, size_t> name_numbers_;
  size_t critical_count_ = 0;
  double end_ = 0;
  JsonWriter out_;
};

}  // namespace

size_t TimelineLimit(const Topology& topology) {
  constexpr size_t kOpsADevice = 16;
  constexpr size_t kFewestOps = 20000;
  constexpr size_t kMostOps = 150000;
  return std::clamp(kOpsADevice * topology.numbered().size(), kFewestOps, kMostOps);
}

std::string TimelineDrawing(const StepTrace& trace) { return Timeline(trace).Write(); }

}  // namespace podsim
