// A trace, made small: devices that do the same share their rows, and one row sums up all of them.
#include <algorithm>
#include <cmath>
#include <map>

#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/tools/reports/html/drawings.h"

namespace podsim {
namespace {

// Times are nanoseconds.
struct DrawnSpan {
  auto operator<=>(const DrawnSpan&) const = default;

  double start = 0;
  double length = 0;
  double waited = 0;
  std::string_view name;
  bool is_critical = false;
};
using DrawnSpans = std::vector<DrawnSpan>;
// By the name of the stream.
using DrawnTracks = std::map<std::string_view, DrawnSpans>;

// To the picosecond, which drops the noise of a sum of fractions.
double TraceTime(Json object, std::string_view key) {
  const std::optional<Json> microseconds = object.Find(key);
  return microseconds ? std::round(microseconds->AsDouble() * 1e6) / 1e3 : 0;
}

class Timeline {
 public:
  Timeline(Json events, const Topology& topology) : topology_(topology) {
    for (const Json event : events) {
      if (event["name"].AsString() == "thread_name" && !event.Find("cat"))
        track_names_[event["tid"].AsInt()] = event["args"]["name"].AsString();
    }
    for (const Json event : events) {
      if (const std::optional<Json> category = event.Find("cat")) Add(category->AsString(), event);
    }
  }

  std::string Write() {
    out_.BeginObject().Member("end", end_).Member("opCount", op_count_);
    out_.Member("criticalCount", critical_count_);
    out_.Member("isCut", op_count_ >= TimelineLimit(topology_));
    out_.Member("lacksLaterTransfers", lacks_later_transfers_);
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

  void Add(std::string_view category, Json event) {
    DrawnSpan span{TraceTime(event, "ts"), TraceTime(event, "dur"), 0, event["name"].AsString()};
    end_ = std::max(end_, span.start + span.length);
    lacks_later_transfers_ |= category == "limit";
    const std::optional<Json> args = event.Find("args");
    if (!args) return;
    std::string_view track = track_names_[event["tid"].AsInt()];
    if (category == "link" && Consume(track, "link ")) links_[track].push_back(span);
    if (category == "memory")
      memory_[span.name].push_back({span.start, (*args)["bytes"].AsDouble()});
    if (category == "deadlock") stalls_.emplace(DeviceOf(*args), event);
    if (category != "op") return;
    ++op_count_;
    span.waited = TraceTime(*args, "waited_us");
    span.is_critical = args->Find("critical").has_value();
    if (span.is_critical) ++critical_count_;
    Consume(track, topology_.ShortName(DeviceOf(*args)));
    devices_[DeviceOf(*args)][Trim(track)].push_back(span);
  }

  static int DeviceOf(Json args) { return static_cast<int>(args["device"].AsInt()); }

  void WriteSpans(const DrawnSpans& spans) {
    out_.Key("spans").BeginArray();
    for (const DrawnSpan& span : spans) {
      out_.BeginArray().Value(span.start).Value(span.length);
      out_.Value(name_numbers_.try_emplace(span.name, name_numbers_.size()).first->second);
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
    for (size_t spans = 0; kept < std::min(groups.size(), kMostGroups) && spans < kMostSpans;) {
      for (const auto& track : devices_[groups[kept++][0]]) spans += track.second.size();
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
          add(0, span.start + span.waited, span.start + span.length);
          add(1, span.start, span.start + span.waited);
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
  static std::vector<std::string_view> Highest(const Series& series, size_t most, Score score) {
    std::multimap<double, std::string_view, std::greater<>> ranked;
    for (const auto& [name, points] : series) ranked.emplace(score(points), name);
    std::vector<std::string_view> names;
    for (const auto& entry : ranked) {
      if (names.size() < most) names.push_back(entry.second);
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
    for (const std::string_view name : Highest(links_, kMostLinks, busy_time)) {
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
    for (const std::string_view name : Highest(memory_, kMostDevices, peak))
      out_.BeginObject().Member("name", name).Member("points", memory_[name]).EndObject();
    out_.EndArray();
  }

  void WriteStall(int device) {
    const Json event = stalls_.at(device);
    out_.BeginObject().Member("op", event["name"]);
    WriteDeviceLabel(device);
    out_.Member("missing", event["args"]["missing"]).Key("waitsFor").BeginArray();
    for (const Json peer : event["args"]["waits_for"]) {
      out_.BeginObject();
      WriteDeviceLabel(static_cast<int>(peer.AsInt()));
      out_.EndObject();
    }
    out_.EndArray().EndObject();
  }

  void WriteDeadlock() {
    constexpr size_t kMostListed = 8;
    std::map<int, int> next;
    for (const auto& [device, event] : stalls_) {
      if (const std::optional<Json> peer = event["args"].Find("next_on_cycle"))
        next[device] = static_cast<int>(peer->AsInt());
    }
    out_.Key("deadlock").BeginObject().Member("stalledCount", stalls_.size());
    out_.Member("cycleLength", next.size()).Key("cycle").BeginArray();
    auto at = next.begin();
    for (size_t i = 0; i < std::min(next.size(), kMostListed) && at != next.end(); ++i) {
      WriteStall(at->first);
      at = next.find(at->second);
    }
    out_.EndArray().Key("others").BeginArray();
    size_t listed = 0;
    for (const auto& [device, event] : stalls_) {
      if (!next.contains(device) && listed++ < kMostListed) WriteStall(device);
    }
    out_.EndArray().EndObject();
  }

  const Topology& topology_;
  std::map<int64_t, std::string_view> track_names_;
  std::map<int, DrawnTracks> devices_;
  DrawnTracks links_;
  // Times and bytes.
  std::map<std::string_view, std::vector<std::array<double, 2>>> memory_;
  std::map<int, Json> stalls_;
  std::map<std::string_view, size_t> name_numbers_;
  size_t op_count_ = 0;
  size_t critical_count_ = 0;
  double end_ = 0;
  bool lacks_later_transfers_ = false;
  JsonWriter out_;
};

}  // namespace

size_t TimelineLimit(const Topology& topology) {
  constexpr size_t kOpsADevice = 16;
  return std::clamp<size_t>(kOpsADevice * topology.numbered().size(), 20000, 150000);
}

std::string TimelineDrawing(std::string trace, const Topology& topology) {
  const auto events = JsonDocument::Parse(std::move(trace));
  return Timeline(events->root(), topology).Write();
}

}  // namespace podsim
