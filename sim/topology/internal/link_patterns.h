// The "links" of a topology file. One entry may stand for many links.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// Describes the list, and leaves it for a LinkExpander.
struct LinksCodec {
  PODSIM_CODEC_FUNCTIONS(Json);
};

// The host whose own "links" are expanded, and its place among the hosts of its group.
struct LinkScope {
  const Topology::Host* host = nullptr;
  std::vector<int> host_grid;
  int nth = 0;
};

class LinkExpander {
 public:
  // `devices` has the final devices. Switches and links are appended to `spec`.
  LinkExpander(Topology devices, TopologySpec& spec);

  // With a host, the switch belongs to it, and that host's links call it by `name` alone.
  void DeclareSwitch(Json name, const Topology::Host* host = nullptr);
  // With a host, partial device names are matched within it. A mesh or a torus gives its
  // accelerators coords, if they have none.
  void Expand(Json links, const LinkScope& scope = {});

 private:
  std::vector<int> Resolve(Json ends, const Topology::Host* host) const;

  void AssignCoords(const std::vector<int>& nodes, const std::vector<int>& dims,
                    const LinkScope& scope);

  Topology devices_;
  // By type and slice: the first z that no device has.
  std::map<std::pair<std::string, int>, int> free_z_;
  // By type and slice: the z at which the present grid of hosts starts.
  std::map<std::pair<std::string, int>, int> grid_z_;
  TopologySpec& spec_;
  absl::flat_hash_map<std::string, int> switch_nodes_;
};

}  // namespace podsim
