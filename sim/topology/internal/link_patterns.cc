#include "podsim/sim/topology/internal/link_patterns.h"

#include <algorithm>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/model/json/model_json.h"
#include "podsim/sim/topology/hardware/default_network.h"
#include "podsim/sim/topology/internal/host_coords.h"
#include "podsim/sim/topology/json/topology_fields.h"

namespace podsim {
namespace {

enum class Pattern : uint8_t { kLine, kRing, kFull, kMesh, kTorus };
constexpr std::array<std::string_view, 5> kPatternNames = {"line", "ring", "full", "mesh", "torus"};

struct EndsCodec {
  static Json Read(Json json) { return json; }
  static std::string Schema(SchemaDefinitions& definitions) {
    const std::string one = Codec<DeviceRef>::Schema(definitions);
    return AnyOfSchema({one, ListSchema(one)});
  }
};

struct LinkInput : Link {
  std::optional<Json> from_ends;
  std::optional<Json> to_ends;
  std::optional<Pattern> pattern;
  std::optional<Json> among;
  std::vector<int> dims;
  int count = 1;
};

// Calls `connect` for each pair of neighbours in a grid whose first dimension varies fastest.
template <typename Connect>
void ConnectGrid(const std::vector<int>& nodes, const std::vector<int>& dims, bool wraps,
                 bool one_way, const Connect& connect) {
  for (int i = 0; i < std::ssize(nodes); ++i) {
    int stride = 1;
    for (const int size : dims) {
      const int position = i / stride % size;
      // Two nodes have a link both ways already, unless links are one-way.
      const bool closes_ring = wraps && size > (one_way ? 1 : 2);
      if (position + 1 < size) {
        connect(nodes[i], nodes[i + stride]);
      } else if (closes_ring) {
        connect(nodes[i], nodes[i - (position * stride)]);
      }
      stride *= size;
    }
  }
}

template <typename Connect>
void ConnectPattern(Json entry, const LinkInput& input, const std::vector<int>& nodes,
                    const Connect& connect) {
  const Pattern pattern = *input.pattern;
  const bool is_grid = pattern == Pattern::kMesh || pattern == Pattern::kTorus;
  const bool has_dims = !input.dims.empty();
  const bool dims_suit = is_grid ? has_dims && Product(input.dims) == std::ssize(nodes) : !has_dims;
  if (!dims_suit) {
    entry.Fail(Cat("a mesh or a torus, and no other pattern, needs 'dims' that multiply to the ",
                   nodes.size(), " nodes in 'among'"));
  }
  if (pattern != Pattern::kFull) {
    ConnectGrid(nodes, is_grid ? input.dims : std::vector{static_cast<int>(nodes.size())},
                pattern == Pattern::kRing || pattern == Pattern::kTorus, input.one_way, connect);
    return;
  }
  for (size_t a = 0; a < nodes.size(); ++a) {
    for (size_t b = a + 1; b < nodes.size(); ++b) connect(nodes[a], nodes[b]);
  }
}

}  // namespace

template <>
struct Table<LinkInput> {
  static constexpr std::string_view kName = "link";
  static Fields<LinkInput> Make() {
    using L = LinkInput;
    return {
        Optional<&L::from_ends, EndsCodec>("from",
                                           "A device or switch, a partial name, or a list."),
        Optional<&L::to_ends, EndsCodec>("to", "One end for all of 'from', or one for each."),
        Optional<&L::pattern, EnumCodec<Pattern, kPatternNames>>(
            "pattern", "How to join the nodes in 'among', in place of 'from' and 'to'."),
        Optional<&L::among, EndsCodec>("among", "The nodes of a pattern, in order."),
        Optional<&L::dims, ListCodec<int, CountCodec>>("dims", "The sides of a mesh or torus."),
        Required<&L::bandwidth, BandwidthCodec>("bandwidth", "Each way, such as \"100GB/s\"."),
        Optional<&L::latency>("latency", "Such as \"1us\". None by default."),
        Optional<&L::count, CountCodec>("count", "Parallel lanes, which act as one wider link."),
        Optional<&L::one_way>("one_way", "Whether it carries data from 'from' to 'to' alone."),
        Optional<&L::kind, EnumCodec<LinkKind, kLinkKindNames>>(
            "kind", "Routes keep to \"fabric\" links, the default, where those join their ends."),
    };
  }
};

Json LinksCodec::Read(Json json) { return json.Elements(); }

std::string LinksCodec::Schema(SchemaDefinitions& definitions) {
  return Codec<std::vector<LinkInput>>::Schema(definitions);
}

LinkExpander::LinkExpander(Topology devices, TopologySpec& spec)
    : devices_(std::move(devices)), spec_(spec) {
  int node = devices_.device_count();
  for (const std::string& name : spec.switches) {
    switch_nodes_.emplace(name, node);
    ++node;
  }
}

void LinkExpander::DeclareSwitch(Json name, const Topology::Host* host) {
  const std::string text(name.AsString());
  if (DeviceName::Parse(text).ok()) name.Fail("a switch's name must not be a device name");
  if (std::ssize(spec_.switches) >= limits::kDevices) {
    name.Fail(Cat("there are more switches than the limit of ", limits::kDevices));
  }
  const std::string full = host == nullptr ? text : HostSwitchName(*host, text);
  if (switch_nodes_.contains(full)) name.Fail(Cat("the switch ", Quoted(text), " is listed twice"));
  const int node = AddSwitch(spec_, full);
  switch_nodes_.emplace(full, node);
}

// A name is tried as a switch of the host, as any switch, and then as a pattern of devices' names.
std::vector<int> LinkExpander::Resolve(Json ends, const Topology::Host* host) const {
  std::vector<int> nodes;
  if (ends.is_array()) {
    for (const Json end : ends) {
      for (const int node : Resolve(end, host)) nodes.push_back(node);
      if (std::ssize(nodes) > limits::kLinks) ends.Fail("more ends than the limit on links");
    }
    if (nodes.empty()) ends.FailExpecting("at least one device or switch");
    return nodes;
  }
  const auto device = Read<DeviceRef>(ends);
  if (const std::string* name = device.name()) {
    auto found =
        host == nullptr ? switch_nodes_.end() : switch_nodes_.find(HostSwitchName(*host, *name));
    if (found == switch_nodes_.end()) found = switch_nodes_.find(*name);
    if (found != switch_nodes_.end()) return {found->second};
  }
  absl::StatusOr<DeviceName> pattern = devices_.NameOf(device);
  if (!pattern.ok() && device.name() != nullptr) {
    // "GPU:*", which TensorFlow spells only in full.
    pattern = DeviceName::Parse("/device:" + *device.name());
  }
  if (pattern.ok()) {
    const DeviceName scope =
        host == nullptr ? DeviceName() : devices_.device(host->devices[0]).name;
    nodes = devices_.Match(scope.Host().OverriddenBy(*pattern));
  }
  if (nodes.empty()) {
    ends.Fail(Cat(Preview(ends), " matches no device, and is not among 'switches'.",
                  DidYouMean(device.ToString(), {spec_.switches.begin(), spec_.switches.end()})));
  }
  return nodes;
}

// Grids that nothing places beside each other lie one above the other, so that no coords repeat.
void LinkExpander::AssignCoords(const std::vector<int>& nodes, const std::vector<int>& dims,
                                const LinkScope& scope) {
  const auto takes_coords = [&](int node) {
    if (node >= devices_.device_count()) return false;
    const DeviceSpec& device = spec_.devices[node];
    return device.coords.empty() && IsAccelerator(device.type());
  };
  if (!std::ranges::all_of(nodes, takes_coords)) return;

  const DeviceSpec& first = spec_.devices[nodes[0]];
  const std::pair kind(first.type(), first.slice);
  const bool continues_grid = !scope.host_grid.empty() && scope.nth > 0;
  if (!continues_grid) grid_z_[kind] = free_z_[kind];
  const CoordsList coords =
      OnNthHost(GridCoords(dims), scope.host_grid, continues_grid ? scope.nth : 0);
  constexpr size_t kZ = 2;
  for (size_t i = 0; i < nodes.size(); ++i) {
    std::vector<int>& own = spec_.devices[nodes[i]].coords;
    own = coords[i];
    own[kZ] += grid_z_[kind];
    free_z_[kind] = std::max(free_z_[kind], own[kZ] + 1);
  }
}

void LinkExpander::Expand(Json links, const LinkScope& scope) {
  const Topology::Host* host = scope.host;
  for (const Json entry : links) {
    const auto input = Read<LinkInput>(entry);
    const auto connect = [&](int from, int to) {
      if (from == to) entry.Fail("a link's two ends are the same");
      if (std::ssize(*spec_.links) >= limits::kLinks) {
        entry.Fail(Cat("there are more links than the limit of ", limits::kLinks));
      }
      spec_.links->push_back(
          {from, to, input.bandwidth * input.count, input.latency, input.one_way, input.kind});
    };
    if (input.pattern && input.among && !input.from_ends && !input.to_ends) {
      const std::vector<int> nodes = Resolve(*input.among, host);
      ConnectPattern(entry, input, nodes, connect);
      if (!input.dims.empty()) AssignCoords(nodes, input.dims, scope);
      continue;
    }
    if (!input.from_ends || !input.to_ends || input.pattern || input.among) {
      entry.Fail("a link needs either 'from' and 'to', or 'pattern' and 'among'");
    }
    const std::vector<int> from = Resolve(*input.from_ends, host);
    const std::vector<int> to = Resolve(*input.to_ends, host);
    if (from.size() > 1 && to.size() > 1 && from.size() != to.size()) {
      entry.Fail(Cat("'from' matches ", from.size(), " nodes and 'to' matches ", to.size(),
                     "; they must be as many, or one of them a single node"));
    }
    for (size_t i = 0; i < std::max(from.size(), to.size()); ++i) {
      connect(from[i % from.size()], to[i % to.size()]);
    }
  }
}

}  // namespace podsim
