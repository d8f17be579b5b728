#include "podsim/sim/engine/trace.h"

#include <map>

#include "podsim/sim/base/internal/json_writer.h"
#include "podsim/sim/base/internal/text.h"

namespace podsim {

std::string ToChromeTrace(const std::vector<TraceEvent>& events, const Topology& topology) {
  using Microseconds = std::chrono::duration<double, std::micro>;
  std::map<std::pair<int, std::string_view>, size_t> threads;
  for (const TraceEvent& event : events) threads[{event.device, event.track}];
  JsonWriter out;
  out.BeginArray();
  size_t count = 0;
  for (auto& [track, thread] : threads) {
    thread = ++count;
    out.BeginObject().Member("pid", 0).Member("tid", thread).Member("ph", "M");
    out.Member("name", "thread_name").Key("args").BeginObject();
    out.Member("name", Trim(Cat(topology.ShortName(track.first), " ", track.second)));
    out.EndObject().EndObject();
  }
  for (const TraceEvent& event : events) {
    out.BeginObject().Member("pid", 0).Member("tid", threads[{event.device, event.track}]);
    out.Member("ph", "X")
        .Member("name", event.name)
        .Member("ts", Microseconds(event.start).count());
    out.Member("dur", Microseconds(event.end - event.start).count()).EndObject();
  }
  return out.EndArray().Take();
}

}  // namespace podsim
