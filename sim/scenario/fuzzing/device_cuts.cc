// Takes devices out of a topology, and renumbers the rest wherever a scenario names them.
#include <algorithm>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/engine/json/fault_json.h"
#include "podsim/sim/formats/machines/importers.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/scenario/fuzzing/shrinker.h"
#include "podsim/sim/topology/json/topology_json.h"

namespace podsim {
namespace {

// Machines of so many devices, like the scenario's own or else plain. The last keeps its memory.
std::vector<std::string> MachinesOf(size_t count, Json own, const Topology& topology) {
  const DeviceSpec& first = topology.device(topology.numbered()[0]);
  std::vector<std::string> machines;
  if (own.Find("count")) machines.push_back(WithMembers(own, {{"count", Cat(count)}}));
  if (own.Find("dims")) machines.push_back(WithMembers(own, {{"dims", Cat("[", count, "]")}}));
  machines.push_back(JsonQuote(Cat(first.type() == "CPU" ? "cpu-" : "gpu-", count)));
  if (!first.figures.memory) return machines;
  std::vector<std::string> devices = {R"("CPU:0")"};
  const int64_t usable = *first.figures.memory - first.figures.reserved.value_or(0);
  for (size_t id = 0; id < count; ++id)
    devices.push_back(Cat(R"({"name":")", first.type(), ":", id, R"(","memory":)", usable, "}"));
  machines.push_back(Cat(R"({"devices":)", Bracketed(devices), "}"));
  return machines;
}

bool NamesPeer(std::string_view key) {
  return key == "to" || key == "from" || std::ranges::count(kFaultKindNames, key) > 0;
}

// Removes the ids from `begin` up to `end`, and moves later ones down. An op or a fault whose peer
// is gone goes too.
class Renumbering {
 public:
  // With `bridges`, messages of a device that goes pass to its neighbours, which keeps a ring
  // whole.
  Renumbering(int count, size_t begin, size_t end, bool bridges)
      : count_(count),
        begin_(static_cast<int>(begin)),
        end_(static_cast<int>(end)),
        bridges_(bridges) {}

  std::optional<std::string> Edit(Json value) const {
    const std::string_view key = value.key();
    if (key == "expect" || key == "topology") return JsonText(value);
    if (key == "programs") return Programs(value);
    if (key == "inputs" && std::ssize(value) == count_ && !(*value.begin()).is_string())
      return ByDevice(value);
    if (key == "group" || key == "groups" || key == "partition") return Ids(value);
    if (key == "pairs")
      return RewriteJson(value, [&](Json pair) {
        return pair == value ? std::nullopt : std::optional(Whole(pair));
      });
    if (key == "device" && value.is_integer()) return Whole(value);
    if (NamesPeer(key)) return Peer(value);
    for (const Json member : value) {
      if (NamesPeer(member.key()) && Peer(member).empty()) return "";
    }
    return std::nullopt;
  }

 private:
  bool IsGone(int64_t id) const { return id >= begin_ && id < end_; }
  int64_t NewId(int64_t id) const { return id < begin_ ? id : id - (end_ - begin_); }

  std::string Peer(Json value) const {
    if (!bridges_ || !value.is_integer() || !IsGone(value.AsInt())) return Whole(value);
    const int left = count_ - (end_ - begin_);
    const int before_gap = (begin_ - 1 + left) % left;
    const int after_gap = begin_ % left;
    return Cat(value.key() == "from" ? before_gap : after_gap);
  }

  // An id or a list of them, or "" if one is gone.
  std::string Whole(Json value) const {
    if (value.is_integer()) return IsGone(value.AsInt()) ? "" : Cat(NewId(value.AsInt()));
    for (const Json id : value) {
      if (value.is_array() && id.is_integer() && IsGone(id.AsInt())) return "";
    }
    return value.is_array() ? Ids(value) : JsonText(value);
  }

  std::string Ids(Json list) const {
    if (!list.is_array()) return Whole(list);
    std::vector<std::string> kept;
    for (const Json element : list) {
      if (std::string text = Ids(element); !text.empty() && text != "[]")
        kept.push_back(std::move(text));
    }
    return Bracketed(kept);
  }

  std::string ByDevice(Json list) const {
    std::vector<std::string> kept;
    int id = 0;
    for (const Json element : list) {
      if (!IsGone(id)) kept.push_back(JsonText(element));
      ++id;
    }
    return Bracketed(kept);
  }

  std::string Programs(Json programs) const {
    JsonWriter out;
    out.BeginObject();
    for (const Json program : programs) {
      std::vector<std::string> ranges;
      for (const std::string_view range : Split(program.key(), ',')) {
        const std::vector<std::string_view> ends = Split(Trim(range), '-');
        const std::optional<int64_t> first = ends.empty() ? std::nullopt : ParseInt(Trim(ends[0]));
        if (!first) {
          ranges.emplace_back(range);
          continue;
        }
        const int64_t last = ParseInt(Trim(ends.back())).value_or(*first);
        const int64_t from = IsGone(*first) ? begin_ : NewId(*first);
        const int64_t to = IsGone(last) ? begin_ - 1 : NewId(last);
        if (from <= to) ranges.push_back(from == to ? Cat(from) : Cat(from, "-", to));
      }
      if (ranges.empty()) continue;
      out.Key(Join(ranges, ",")).Raw(RewriteJson(program, [&](Json within) {
        return Edit(within);
      }));
    }
    return out.EndObject().Take();
  }

  int count_;
  int begin_;
  int end_;
  bool bridges_;
};

}  // namespace

Cuts DeviceCuts(Json scenario) {
  Cuts cuts;
  const std::optional<Json> own = scenario.Given("topology");
  if (!own) return cuts;
  const Topology topology = ReadTopology(
      *own, {}, {scenario.Given("device_types"), scenario.Given("ops")}, ImportMachine);
  const auto count = static_cast<int>(topology.numbered().size());
  if (count == 0 || topology.ids() != CountUp(count)) return cuts;
  // The large stretches shrink a large machine until the small ones are among these.
  constexpr size_t kMostStretches = 256;
  constexpr size_t kMostMachines = 3;
  std::vector<std::pair<size_t, size_t>> stretches = Stretches(count);
  stretches.resize(std::min(stretches.size(), kMostStretches));
  for (const auto& [begin, end] : stretches) {
    if (std::cmp_equal(end - begin, count)) continue;
    for (size_t machine = 0; machine < kMostMachines; ++machine) {
      for (const bool bridges : {false, true}) {
        cuts.emplace_back(
            [scenario, own, topology, count, begin, end, machine, bridges]() -> std::string {
              const std::vector<std::string> machines =
                  MachinesOf(count - (end - begin), *own, topology);
              if (machine >= machines.size()) return "";
              const Renumbering renumbering(count, begin, end, bridges);
              return RewriteJson(scenario, [&](Json value) {
                return value == *own ? std::optional(machines[machine]) : renumbering.Edit(value);
              });
            });
      }
    }
  }
  return cuts;
}

}  // namespace podsim
