#include "podsim/tools/cli/topology_drawing.h"

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/types/span.h"

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/device_name.h"
#include "podsim/sim/topology/json/topology_fields.h"
#include "podsim/sim/topology/topology.h"
#include "podsim/tools/cli/svg.h"

namespace podsim {
namespace {

using Point = Svg::Point;

constexpr double kMargin = 50;
constexpr std::array<std::string_view, 3> kLinkColours = {"#2e8b57", "#999999", "#d2691e"};
constexpr std::array<std::string_view, 6> kHostColours = {"#a6cee3", "#b2df8a", "#fdbf6f",
                                                          "#cab2d6", "#fb9a99", "#eeee99"};

std::string_view ColourOf(const Link& link) {
  return kLinkColours.at(static_cast<size_t>(link.kind));
}

std::string TitleOf(const Topology& topology, const Link& link) {
  return Cat(topology.NodeName(link.from), " - ", topology.NodeName(link.to), ": ",
             FormatBandwidth(link.bandwidth), ", ", FormatTime(link.latency));
}

std::string DrawTorus(const Topology& topology) {
  constexpr double kStep = 46;
  // By slice and the coords after y.
  std::map<std::vector<int>, int> planes;
  const auto plane_of = [&](int index) {
    std::vector<int> plane(topology.device(index).coords.begin() + 2,
                           topology.device(index).coords.end());
    plane.insert(plane.begin(), topology.device(index).slice);
    return plane;
  };
  Point side;
  for (const int index : topology.numbered()) {
    planes.try_emplace(plane_of(index));
    side = {std::max(side.x, (topology.device(index).coords[0] + 2) * kStep),
            std::max(side.y, (topology.device(index).coords[1] + 2.5) * kStep)};
  }
  const int across =
      std::max(1, std::min(static_cast<int>(planes.size()), static_cast<int>(1600 / side.x)));
  const auto corner = [&](int plane) {
    const int row = plane / across;
    return Point{kMargin + (plane % across * side.x), (2 * kMargin) + (row * side.y)};
  };
  Svg svg;
  svg.Text(
      {kMargin / 2, 20},
      Cat(topology.spec().name, ": ids, coloured by host. Links between planes are not drawn."),
      "start", 13);
  int count = 0;
  for (auto& [plane, number] : planes) {
    number = count;
    ++count;
    svg.Text({corner(number).x - 15, corner(number).y - 40},
             Cat("slice ", plane[0], ", z = ", Join(absl::MakeConstSpan(plane).subspan(1))),
             "start");
  }
  const auto place = [&](int index) {
    const Point origin = corner(planes[plane_of(index)]);
    return Point{origin.x + (topology.device(index).coords[0] * kStep),
                 origin.y + (topology.device(index).coords[1] * kStep)};
  };
  const auto is_chip = [&](int node) {
    return node < topology.device_count() && topology.device(node).id.has_value();
  };
  for (const Link& link : topology.links()) {
    if (!is_chip(link.from) || !is_chip(link.to) || plane_of(link.from) != plane_of(link.to))
      continue;
    const Point from = place(link.from);
    const Point to = place(link.to);
    // A link that wraps round bows out past the chips between its ends.
    const double bow = std::abs(from.x - to.x) + std::abs(from.y - to.y) > kStep ? kStep : 0;
    svg.Curve(from,
              {((from.x + to.x) / 2) - (from.x == to.x ? bow : 0),
               ((from.y + to.y) / 2) - (from.y == to.y ? bow : 0)},
              to, ColourOf(link), bow > 0 ? 0.6 : 2, TitleOf(topology, link));
  }
  for (const int index : topology.numbered()) {
    const DeviceSpec& device = topology.device(index);
    const Point at = {place(index).x, place(index).y + (device.core_on_chip * 15)};
    svg.Box(at, {30, 15}, kHostColours.at(topology.host_of(index) % kHostColours.size()),
            topology.full_name(index));
    svg.Text(at, Cat(*device.id), "middle", 10);
  }
  return svg.ToString(
      {std::max(560.0, kMargin + (across * side.x)), corner(count - 1).y + side.y - kStep});
}

// Devices with ids are on level 0. The fabric's switches go below them, and all else above, each
// one level further than its nearest neighbour.
class LayeredDrawing {
 public:
  explicit LayeredDrawing(const Topology& topology) : topology_(topology) {
    constexpr size_t kMostDevices = 72;
    for (const int index : absl::MakeConstSpan(topology.numbered())
                               .first(std::min(kMostDevices, topology.numbered().size()))) {
      AddToBaseLevel(index);
      last_host_ = std::max(last_host_, topology.host_of(index));
    }
    if (width_ == 0) AddToBaseLevel(0);
    while (highest_ < kMostLevels && AddLevel(highest_, highest_ + 1)) ++highest_;
    while (lowest_ > -kMostLevels && AddLevel(lowest_, lowest_ - 1)) --lowest_;
  }

  std::string ToString() const {
    Svg svg;
    const size_t all = topology_.numbered().size();
    svg.Text({kMargin / 2, 20},
             Cat(topology_.spec().name, static_cast<size_t>(width_) < all
                                            ? Cat(": the first ", width_, " of ", all, " devices")
                                            : ""),
             "start", 13);
    for (size_t kind = 0; kind < kLinkColours.size(); ++kind)
      svg.Text({(kMargin / 2) + (55.0 * static_cast<double>(kind)), 40}, kLinkKindNames.at(kind),
               "start", 11, kLinkColours.at(kind));
    double right = 0;
    double bottom = 0;
    for (const Link& link : topology_.links()) {
      if (!places_.contains(link.from) || !places_.contains(link.to)) continue;
      const Point from = PointOf(link.from);
      const Point to = PointOf(link.to);
      const double sag = from.y == to.y ? std::min(260.0, 30 + (std::abs(from.x - to.x) / 2)) *
                                              (link.kind == LinkKind::kFabric ? 1 : -0.3)
                                        : 0;
      svg.Curve(from, {(from.x + to.x) / 2, ((from.y + to.y) / 2) + sag}, to, ColourOf(link),
                std::clamp(link.bandwidth / 25e9, 0.7, 4.0), TitleOf(topology_, link));
      bottom = std::max(bottom, from.y + (sag / 2));
    }
    for (const auto& [node, place] : places_) {
      const bool is_device = node < topology_.device_count();
      const std::string name = topology_.NodeName(node);
      const DeviceName* device = is_device ? &topology_.device(node).name : nullptr;
      const Point at = PointOf(node);
      svg.Box(
          at, {58, 22},
          is_device ? kHostColours.at(topology_.host_of(node) % kHostColours.size()) : "#e4e4e4",
          name);
      svg.Text(at,
               Shortened(is_device ? Cat(*device->type, ":", *device->id)
                                   : name.substr(name.rfind(':') + 1),
                         10),
               "middle", 10);
      right = std::max(right, at.x);
      bottom = std::max(bottom, at.y);
    }
    return svg.ToString({std::max(320.0, right + kMargin), bottom + kMargin});
  }

 private:
  static constexpr int kMostLevels = 12;
  static constexpr size_t kMostOnLevel = 160;

  void AddToBaseLevel(int node) {
    places_[node] = {0, static_cast<double>(width_)};
    ++width_;
  }

  // Each new node goes as near as it can to the middle of its neighbours.
  bool AddLevel(int from_level, int level) {
    // By node: the sum of its neighbours' columns, and their number.
    std::map<int, std::pair<double, int>> pulls;
    for (const Link& link : topology_.links()) {
      for (const auto& [near, far] :
           {std::pair(link.from, link.to), std::pair(link.to, link.from)}) {
        const auto known = places_.find(near);
        if (known == places_.end() || known->second.first != from_level || places_.contains(far))
          continue;
        const bool is_undrawn_device =
            far < topology_.device_count() &&
            (topology_.device(far).id || topology_.host_of(far) > last_host_);
        const bool belongs_below = link.kind == LinkKind::kFabric;
        if (is_undrawn_device || belongs_below != (level < 0) || IsInOtherHost(far)) continue;
        pulls[far] = {pulls[far].first + known->second.second, pulls[far].second + 1};
      }
    }
    std::vector<std::pair<double, int>> row;
    for (const auto& [node, pull] : pulls) row.emplace_back(pull.first / pull.second, node);
    std::sort(row.begin(), row.end());
    row.resize(std::min(row.size(), kMostOnLevel));
    double next = 0;
    for (const auto& [middle, node] : row) {
      places_[node] = {level, std::max(middle, next)};
      next = places_[node].second + 0.9;
    }
    return !row.empty();
  }

  bool IsInOtherHost(int node) const {
    const std::string name = topology_.NodeName(node);
    if (node < topology_.device_count() || !name.starts_with("/job:")) return false;
    return std::none_of(
        topology_.hosts().begin(), topology_.hosts().begin() + last_host_ + 1,
        [&](const Topology::Host& host) { return name.starts_with(host.name + "/"); });
  }

  Point PointOf(int node) const {
    return {kMargin + (places_.at(node).second * 72),
            90.0 + ((highest_ - places_.at(node).first) * 70)};
  }

  const Topology& topology_;
  // By node: its level, and its column.
  std::map<int, std::pair<int, double>> places_;
  int width_ = 0;
  int last_host_ = 0;
  int highest_ = 0;
  int lowest_ = 0;
};

}  // namespace

std::string DrawTopology(const Topology& topology) {
  const bool has_coords =
      std::all_of(topology.numbered().begin(), topology.numbered().end(),
                  [&](int index) { return !topology.device(index).coords.empty(); });
  return has_coords && topology.spec().routing == Routing::kDimensionOrder
             ? DrawTorus(topology)
             : LayeredDrawing(topology).ToString();
}

}  // namespace podsim
