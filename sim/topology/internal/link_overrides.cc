#include "podsim/sim/topology/internal/link_overrides.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/topology/json/topology_fields.h"

namespace podsim {
namespace {

struct LinkChange {
  std::optional<double> bandwidth;
  double scale = 1;
  std::optional<Duration> latency;
};

}  // namespace

template <>
struct Table<LinkChange> {
  static constexpr std::string_view kName = "link_change";
  static Fields<LinkChange> Make() {
    return {Optional<&LinkChange::bandwidth, BandwidthCodec>("bandwidth", "Of every such link."),
            Optional<&LinkChange::scale, FactorCodec>("scale", "A factor on each one's bandwidth."),
            Optional<&LinkChange::latency>("latency", "Of every such link.")};
  }
};

Json LinkKindsCodec::Read(Json json) { return UniqueMembers(json); }
std::string LinkKindsCodec::Schema(SchemaDefinitions& definitions) {
  return Codec<Keyed<LinkChange>>::Schema(definitions);
}

void OverrideLinkKinds(Json kinds, std::vector<Link>& links) {
  for (const Json entry : kinds) {
    const auto kind = std::find(kLinkKindNames.begin(), kLinkKindNames.end(), Lower(entry.key())) -
                      kLinkKindNames.begin();
    if (kind == std::ssize(kLinkKindNames)) {
      entry.Fail(
          Unknown("kind of link", entry.key(), {kLinkKindNames.begin(), kLinkKindNames.end()}));
    }
    const auto change = Read<LinkChange>(entry);
    for (Link& link : links) {
      if (link.kind != static_cast<LinkKind>(kind)) continue;
      link.bandwidth = change.bandwidth.value_or(link.bandwidth) * change.scale;
      link.latency = change.latency.value_or(link.latency);
    }
  }
}

void DropReplacedLinks(size_t inherited, std::vector<Link>& links) {
  absl::flat_hash_set<std::pair<int, int>> replaced;
  for (size_t i = inherited; i < links.size(); ++i)
    replaced.insert(std::minmax(links[i].from, links[i].to));
  const auto end = links.begin() + static_cast<ptrdiff_t>(inherited);
  const auto is_replaced = [&](const Link& link) {
    const std::pair<int, int> ends = std::minmax(link.from, link.to);
    return replaced.contains(ends);
  };
  links.erase(std::remove_if(links.begin(), end, is_replaced), end);
}

}  // namespace podsim
