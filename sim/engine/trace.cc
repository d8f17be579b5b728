#include "podsim/sim/engine/trace.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/engine/link_spans.h"

namespace podsim {
namespace {

class ChromeTrace {
 public:
  ChromeTrace(const Topology& topology, int64_t process) : topology_(topology), process_(process) {
    out_.BeginArray();
  }

  void AddOps(const std::vector<TraceEvent>& events) {
    std::vector<bool> is_critical(events.size());
    for (const size_t position : CriticalPath(events)) is_critical[position] = true;
    for (size_t i = 0; i < events.size(); ++i) {
      const TraceEvent& event = events[i];
      Slice("op", event.name, Track(event.device, event.track), event.start, event.end);
      out_.Member("device", event.device);
      if (event.waited.count() > 0) out_.Member("waited_us", Microseconds(event.waited));
      if (is_critical[i]) out_.Member("critical", true);
      out_.EndObject().EndObject();
    }
  }

  // The slices of one track must not overlap, so transfers that share a link become one span.
  void AddLinks(const std::vector<TraceDetails::Transfer>& transfers) {
    for (const auto& [channel, from, to, start, end, bytes] : LinkSpans(transfers, topology_)) {
      const std::string link =
          Cat("link ", topology_.NodeName(from), " > ", topology_.NodeName(to));
      Slice("link", FormatBytes(bytes), Track(topology_.device_count() + channel, link), start,
            end);
      out_.Member("from", from).Member("to", to).Member("bytes", bytes).EndObject().EndObject();
    }
  }

  // Each end of an arrow needs a slice to hold on to.
  void AddArrows(const std::vector<TraceDetails::Transfer>& transfers) {
    // Ids are global to a file, so each process has a range of its own.
    constexpr size_t kIdsAProcess = 10'000'000;
    constexpr size_t kFirstId = 1'000'000;
    const size_t first_id = (process_ * kIdsAProcess) + kFirstId;
    for (size_t id = 0; id < transfers.size(); ++id) {
      const TraceDetails::Transfer& transfer = transfers[id];
      if (transfer.from < 0) continue;
      const std::string name =
          Cat(FormatBytes(transfer.bytes), " from ", topology_.ShortName(transfer.from), " to ",
              topology_.ShortName(transfer.to));
      for (const bool is_start : {true, false}) {
        const int device = is_start ? transfer.from : transfer.to;
        const Duration time = is_start ? transfer.start : transfer.end;
        const size_t track = Track(device, is_start ? "out" : "in");
        Slice("transfer", name, track, time, time);
        out_.Member("device", device).EndObject().EndObject();
        Begin(is_start ? "s" : "f", "transfer", "transfer", track, time);
        out_.Member("id", first_id + id).Member("bp", "e").EndObject();
      }
    }
  }

  void AddMemory(const std::vector<TraceDetails::MemoryUse>& memory) {
    for (const TraceDetails::MemoryUse& use : memory) {
      Begin("C", "memory", Cat(topology_.ShortName(use.device), " memory"), 0, use.time);
      out_.Key("args").BeginObject().Member("bytes", use.bytes).EndObject().EndObject();
    }
  }

  void AddDeadlock(const TraceDetails& details) {
    constexpr size_t kMostListed = 16;
    std::map<int, int> next_on_cycle;
    for (size_t i = 0; i < details.cycle.size(); ++i)
      next_on_cycle[details.cycle[i]] = details.cycle[(i + 1) % details.cycle.size()];
    for (const TraceDetails::Stall& stall : details.stalls) {
      const auto listed = absl::MakeConstSpan(stall.missing).subspan(0, kMostListed);
      for (size_t i = 0; i < stall.devices.size(); ++i) {
        const int device = stall.devices[i];
        Begin("i", "deadlock", stall.ops[i], Track(device, "deadlock"), stall.time);
        out_.Key("args").BeginObject().Member("device", device).Member("waits_for", listed);
        out_.Member("missing", stall.missing.size());
        if (const auto next = next_on_cycle.find(device); next != next_on_cycle.end())
          out_.Member("next_on_cycle", next->second);
        out_.EndObject().EndObject();
      }
    }
  }

  std::string Finish(bool is_cut) {
    if (is_cut) Begin("i", "limit", "later transfers and memory are left out", 0, {}).EndObject();
    size_t place = 0;
    for (const auto& [track, thread] : tracks_) {
      const auto& [owner, name] = track;
      const bool is_link = owner >= topology_.device_count();
      Describe("thread_name", thread)
          .Member("name", is_link ? name : Trim(Cat(topology_.ShortName(owner), " ", name)));
      out_.EndObject().EndObject();
      Describe("thread_sort_index", thread).Member("sort_index", place).EndObject().EndObject();
      ++place;
    }
    return out_.EndArray().Take();
  }

 private:
  // Perfetto rounds starts and lengths to nanoseconds apart, and drops slices that then overlap.
  static double Microseconds(Duration time, Duration since = {}) {
    return static_cast<double>(ToNanoseconds(time) - ToNanoseconds(since)) / 1000;
  }

  size_t Track(int owner, const std::string& name) {
    return tracks_.try_emplace({owner, name}, tracks_.size() + 1).first->second;
  }

  JsonWriter& Begin(const char* phase, const char* category, std::string_view name, size_t track,
                    Duration time) {
    out_.BeginObject().Member("pid", process_).Member("tid", track).Member("ph", phase);
    return out_.Member("cat", category).Member("name", name).Member("ts", Microseconds(time));
  }

  // These two leave the event and its args open.
  void Slice(const char* category, std::string_view name, size_t track, Duration start,
             Duration end) {
    Begin("X", category, name, track, start).Member("dur", Microseconds(end, start));
    out_.Key("args").BeginObject();
  }
  JsonWriter& Describe(const char* what, size_t track) {
    out_.BeginObject().Member("pid", process_).Member("tid", track).Member("ph", "M");
    return out_.Member("name", what).Key("args").BeginObject();
  }

  const Topology& topology_;
  int64_t process_;
  JsonWriter out_;
  // By device, and after those by channel.
  std::map<std::pair<int, std::string>, size_t> tracks_;
};

}  // namespace

// Walks back from the op that ends last. An op that waited for its peers gives way to the peer that
// arrived last. From there the path goes to the last op that had ended on the same device.
std::vector<size_t> CriticalPath(const std::vector<TraceEvent>& events) {
  std::map<std::tuple<int, Duration, size_t>, size_t> by_device;
  // The ops that found their peers there already.
  std::map<std::pair<Duration, Duration>, size_t> last_to_arrive;
  std::optional<size_t> at;
  for (size_t i = 0; i < events.size(); ++i) {
    const TraceEvent& event = events[i];
    by_device[{event.device, event.end, i}] = i;
    if (event.waited.count() == 0) last_to_arrive.try_emplace({event.start, event.end}, i);
    if (!at || event.end > events[*at].end) at = i;
  }
  std::vector<size_t> path;
  while (at) {
    const auto peer =
        last_to_arrive.find({events[*at].start + events[*at].waited, events[*at].end});
    if (events[*at].waited.count() > 0 && peer != last_to_arrive.end()) at = peer->second;
    const TraceEvent& event = events[*at];
    // An op is taken once, so that ops that take no time cannot form a loop.
    const bool was_taken = by_device.erase({event.device, event.end, *at}) == 0;
    if (was_taken) break;
    path.push_back(*at);
    const auto before =
        std::reverse_iterator(by_device.upper_bound({event.device, event.start, events.size()}));
    const bool has_before = before != by_device.rend() && get<0>(before->first) == event.device;
    at = has_before ? std::optional(before->second) : std::nullopt;
  }
  std::reverse(path.begin(), path.end());
  return path;
}

std::string ToChromeTrace(const std::vector<TraceEvent>& events, const Topology& topology,
                          const TraceDetails& details, int64_t process) {
  ChromeTrace trace(topology, process);
  trace.AddOps(events);
  trace.AddLinks(details.transfers);
  trace.AddArrows(details.transfers);
  trace.AddMemory(details.memory);
  trace.AddDeadlock(details);
  return trace.Finish(details.is_cut);
}

}  // namespace podsim
