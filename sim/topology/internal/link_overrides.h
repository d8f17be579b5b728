// Changes to the links that a preset or an import brings.

#pragma once

#include <vector>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/json/json.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// Describes "link_kinds", and leaves it for OverrideLinkKinds.
struct LinkKindsCodec {
  PODSIM_CODEC_FUNCTIONS(Json);
};

void OverrideLinkKinds(Json kinds, std::vector<Link>& links);
// Of the first `inherited` links, drops each whose two ends a later link joins.
void DropReplacedLinks(size_t inherited, std::vector<Link>& links);

}  // namespace podsim
