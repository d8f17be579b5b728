#include "podsim/fakes/planning_matchers.h"

#include <set>

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/engine/core/router.h"

namespace podsim {
namespace {

// For a part of the question, and not of the subject.
template <typename T>
T Asked(absl::StatusOr<T> part) {
  if (!part.ok()) throw BadInput(std::string(part.status().message()));
  return *std::move(part);
}

const std::string& DeviceOf(const NodeDevices& placed, const std::string& node) {
  if (!placed.contains(node)) throw BadInput(Cat("the placement has no node ", Quoted(node)));
  return placed.at(node);
}

std::string Describe(const Tile& tile) {
  return Cat(Bracketed(tile.shape), " at ", Bracketed(tile.offset));
}
std::string Describe(const std::optional<Tile>& tile) { return tile ? Describe(*tile) : "nothing"; }

// Extends `element` to one that no tile holds. If there is any, some such element starts, along
// each dimension, at 0 or where a tile ends.
bool FindUncovered(const std::vector<const Tile*>& tiles, const Shape& shape, Shape& element) {
  const size_t axis = element.size();
  if (axis == shape.size()) return tiles.empty();
  std::set<int64_t> starts = {0};
  for (const Tile* tile : tiles) starts.insert(tile->offset[axis] + tile->shape[axis]);
  starts.erase(shape[axis]);
  for (const int64_t start : starts) {
    std::vector<const Tile*> within = tiles;
    std::erase_if(within, [&](const Tile* t) {
      return start < t->offset[axis] || start >= t->offset[axis] + t->shape[axis];
    });
    element.push_back(start);
    if (FindUncovered(within, shape, element)) return true;
    element.pop_back();
  }
  return false;
}

std::string JudgeCover(const Tiles& tiles, const Shape& shape) {
  std::vector<const Tile*> held;
  for (size_t device = 0; device < tiles.size(); ++device) {
    if (!tiles[device]) continue;
    if (!tiles[device]->IsInside(shape))
      return Cat("device ", device, " holds ", Describe(tiles[device]), ", which reaches outside");
    held.push_back(&*tiles[device]);
  }
  Shape element;
  return FindUncovered(held, shape, element)
             ? Cat("no device holds the element ", Bracketed(element))
             : "";
}

std::string JudgeAssignment(const CoreAssignment& assignment, const Topology& topology) {
  if (assignment.devices.empty() || assignment.devices[0].empty()) return "it has no core";
  const std::string core_type = CoreTypeOf(topology);
  std::set<int> taken;
  for (size_t replica = 0; replica < assignment.devices.size(); ++replica) {
    const std::vector<int>& cores = assignment.devices[replica];
    if (cores.size() != assignment.devices[0].size())
      return Cat("replica ", replica, " has ", Counted(std::ssize(cores), "core"));
    for (size_t core = 0; core < cores.size(); ++core) {
      const std::string subject = Cat("core ", core, " of replica ", replica);
      const int device = cores[core];
      const bool is_tpu = device >= 0 && device < topology.device_count() &&
                          topology.device(device).type() == core_type;
      if (!is_tpu) return Cat(subject, " is on no ", core_type);
      const auto [entry, is_new] = taken.insert(device);
      if (!is_new)
        return Cat(subject, " is on ", topology.ShortName(device), ", as an earlier core is");
      const bool has_host =
          replica < assignment.hosts.size() && core < assignment.hosts[replica].size();
      if (!has_host || assignment.hosts[replica][core] != topology.HostCpuOf(device))
        return subject + " does not have its own host's CPU";
    }
  }
  return "";
}

std::string JudgeNeighbours(const std::vector<int>& ids, int hops, const Topology& topology,
                            bool is_ring) {
  LinkState links;
  links.Heal(topology);
  Router router(topology, links);
  Route route;
  for (size_t i = 0; i + (is_ring ? 0 : 1) < ids.size(); ++i) {
    const int next = ids[(i + 1) % ids.size()];
    const std::optional<int> from = topology.IndexOfId(ids[i]);
    const std::optional<int> to = topology.IndexOfId(next);
    if (!from || !to || !router.Find(*from, *to, route))
      return Cat("no route leads from ", ids[i], " to ", next);
    if (std::ssize(route) > hops)
      return Cat(ids[i], " and ", next, " are ", Counted(std::ssize(route), "hop"), " apart");
  }
  return "";
}

}  // namespace

absl::StatusOr<NodeDevices> PlaceByName(const Graph& graph, const Topology& topology,
                                        const PlaceOptions& options) {
  PODSIM_ASSIGN_OR_RETURN(const Placement placement, PlaceGraph(graph, topology, options));
  NodeDevices devices;
  for (int node = 0; node < graph.size(); ++node)
    devices.emplace(graph.name(node), topology.full_name(placement.devices[node]));
  return devices;
}

Matcher<NodeDevices> Places(const std::string& node, const std::string& device) {
  return {Cat("places ", Quoted(node), " on ", device),
          [node, wanted = Asked(DeviceName::Parse(device))](const NodeDevices& placed) {
            const absl::StatusOr<DeviceName> actual = DeviceName::Parse(DeviceOf(placed, node));
            return actual.ok() && wanted.Matches(*actual) ? "" : Cat("it is on ", placed.at(node));
          }};
}

Matcher<NodeDevices> Colocates(const std::vector<std::string>& nodes) {
  return {Cat("has ", ListSome(nodes), " on one device"),
          [nodes](const NodeDevices& placed) -> std::string {
            // Throws for an unknown node, even one that follows a mismatch.
            for (const std::string& node : nodes) DeviceOf(placed, node);
            for (const std::string& node : nodes) {
              if (placed.at(node) == placed.at(nodes[0])) continue;
              return Cat(Quoted(nodes[0]), " is on ", placed.at(nodes[0]), " and ", Quoted(node),
                         " on ", placed.at(node));
            }
            return "";
          }};
}

Matcher<Tiles> HasTile(int device, Shape offset, Shape shape) {
  const Tile wanted{std::move(offset), std::move(shape)};
  return {Cat("gives device ", device, " the tile ", Describe(wanted)),
          [device, wanted](const Tiles& tiles) {
            const std::optional<Tile> tile =
                device >= 0 && device < std::ssize(tiles) ? tiles[device] : std::nullopt;
            return tile == wanted ? "" : Cat("it holds ", Describe(tile));
          }};
}

Matcher<Tiles> CoversTensor(const Shape& shape) {
  return {Cat("covers the shape ", Bracketed(shape)),
          [shape](const Tiles& tiles) { return JudgeCover(tiles, shape); }};
}

Matcher<Tiles> AreTilesOf(const std::string& sharding, const Shape& shape) {
  return {Cat("are the tiles of ", Bracketed(shape), " under ", sharding),
          [parsed = Asked(Sharding::Parse(sharding)), shape](const Tiles& tiles) -> std::string {
            const absl::StatusOr<Tiles> wanted =
                parsed.TilesOf(shape, static_cast<int>(tiles.size()));
            if (!wanted.ok()) return std::string(wanted.status().message());
            const auto [ours, theirs] = std::mismatch(tiles.begin(), tiles.end(), wanted->begin());
            if (ours == tiles.end()) return "";
            return Cat("device ", ours - tiles.begin(), " holds ", Describe(*ours), ", and not ",
                       Describe(*theirs));
          }};
}

Matcher<CoreAssignment> IsLegalAssignment(const Topology& topology) {
  return {"is a legal assignment", [topology](const CoreAssignment& assignment) {
            return JudgeAssignment(assignment, topology);
          }};
}

Matcher<CoreAssignment> AssignsCore(const Topology& topology, int replica, int core,
                                    const DeviceRef& device) {
  return {
      Cat("puts core ", core, " of replica ", replica, " on ", device.ToString()),
      [=, wanted = Asked(topology.Find(device))](const CoreAssignment& assignment) -> std::string {
        const auto& replicas = assignment.devices;
        if (replica < 0 || replica >= std::ssize(replicas) || core < 0 ||
            core >= std::ssize(replicas[replica]))
          return "it has no such core";
        const int actual = replicas[replica][core];
        if (actual < 0 || actual >= topology.device_count()) return "it is on no device";
        return actual == wanted ? "" : Cat("it is on ", topology.ShortName(actual));
      }};
}

Matcher<std::vector<int>> HasNeighboursWithin(int hops, const Topology& topology, bool is_ring) {
  return {
      Cat("has neighbours at most ", Counted(hops, "hop"), " apart"),
      [=](const std::vector<int>& ids) { return JudgeNeighbours(ids, hops, topology, is_ring); }};
}

std::ostream& operator<<(std::ostream& out, const Tile& tile) { return out << Describe(tile); }

std::ostream& operator<<(std::ostream& out, const CoreAssignment& assignment) {
  std::vector<std::string> replicas;
  for (const std::vector<int>& cores : assignment.devices) replicas.push_back(Bracketed(cores));
  return out << "replicas at the indices " << ListSome(replicas);
}

}  // namespace podsim
