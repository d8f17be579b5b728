// The "links" of a topology file. One entry may stand for many links.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// Describes the list, and leaves it for a LinkExpander.
struct LinksCodec {
  PODSIM_CODEC_FUNCTIONS(Json);
};

class LinkExpander {
 public:
  // `devices` has the final devices. Switches and links are appended to `spec`.
  LinkExpander(Topology devices, TopologySpec& spec);

  // With a host, the switch belongs to it, and that host's links call it by `name` alone.
  void DeclareSwitch(Json name, const Topology::Host* host = nullptr);
  // With a host, partial device names are matched within it.
  void Expand(Json links, const Topology::Host* host = nullptr);

 private:
  std::vector<int> Resolve(Json ends, const Topology::Host* host) const;

  Topology devices_;
  TopologySpec& spec_;
  absl::flat_hash_map<std::string, int> switch_nodes_;
};

}  // namespace podsim
