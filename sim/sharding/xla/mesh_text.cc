#include "podsim/sim/sharding/xla/mesh_text.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {
namespace {

struct AxisPart {
  std::string name;
  // The product of the sizes of the parts that are major to it.
  int64_t before = 1;
  // Unset is the whole axis.
  std::optional<int64_t> size;
};
using AxisParts = std::vector<AxisPart>;

// `["a"=2, "b"=4]`
absl::Status ScanAxes(XlaScanner& scanner, DeviceMesh& mesh) {
  PODSIM_RETURN_IF_ERROR(scanner.Expect("["));
  if (scanner.Take("]")) return absl::OkStatus();
  do {
    PODSIM_ASSIGN_OR_RETURN(mesh.axes.emplace_back(), scanner.Name());
    PODSIM_RETURN_IF_ERROR(scanner.Expect("="));
    PODSIM_ASSIGN_OR_RETURN(mesh.shape.emplace_back(), scanner.Number());
  } while (scanner.Take(","));
  return scanner.Expect("]");
}

// `{"a", "b":(1)2, ?}`. The question mark allows more axes, and says nothing of where data lies.
absl::StatusOr<AxisParts> ScanParts(XlaScanner& scanner) {
  PODSIM_RETURN_IF_ERROR(scanner.Expect("{"));
  AxisParts parts;
  if (scanner.Take("}")) return parts;
  do {
    if (scanner.Take("?")) break;
    AxisPart& part = parts.emplace_back();
    PODSIM_ASSIGN_OR_RETURN(part.name, scanner.Name());
    if (!scanner.Take(":")) continue;
    PODSIM_RETURN_IF_ERROR(scanner.Expect("("));
    PODSIM_ASSIGN_OR_RETURN(part.before, scanner.Number());
    PODSIM_RETURN_IF_ERROR(scanner.Expect(")"));
    PODSIM_ASSIGN_OR_RETURN(part.size, scanner.Number());
  } while (scanner.Take(","));
  PODSIM_RETURN_IF_ERROR(scanner.Expect("}"));
  return parts;
}

// Cuts the mesh's axes wherever a part begins or ends, and names the pieces of each list.
absl::StatusOr<PartitionSpec> CutAxes(DeviceMesh& mesh, const std::vector<AxisParts>& lists) {
  PODSIM_RETURN_IF_ERROR(mesh.GroupsAlong({}).status());
  std::map<std::string, std::set<int64_t>> cuts;
  for (size_t i = 0; i < mesh.axes.size(); ++i) cuts[mesh.axes[i]] = {1, mesh.shape[i]};
  for (const AxisParts& parts : lists) {
    for (const AxisPart& part : parts) {
      if (!cuts.contains(part.name))
        return absl::InvalidArgumentError(
            Unknown("mesh axis", part.name, {mesh.axes.begin(), mesh.axes.end()}));
      if (part.size) cuts[part.name].insert({part.before, part.before * *part.size});
    }
  }
  DeviceMesh cut{.device_ids = mesh.device_ids};
  std::map<std::string, std::map<int64_t, std::string>> pieces;
  for (size_t i = 0; i < mesh.axes.size(); ++i) {
    const std::string& name = mesh.axes[i];
    int64_t before = 1;
    for (const int64_t end : cuts[name]) {
      if (end == 0 || end % before != 0 || end > mesh.shape[i]) {
        return absl::InvalidArgumentError(Cat("the parts of the axis ", Quoted(name),
                                              " do not divide its size of ", mesh.shape[i]));
      }
      if (end == 1 && mesh.shape[i] > 1) continue;
      cut.axes.push_back(pieces[name][before] = cuts[name].size() <= 2
                                                    ? name
                                                    : Cat(name, ":(", before, ")", end / before));
      cut.shape.push_back(end / std::exchange(before, end));
    }
  }
  PartitionSpec spec;
  for (const AxisParts& parts : lists) {
    std::vector<std::string>& names = spec.emplace_back();
    for (const AxisPart& part : parts) {
      for (const auto& [before, name] : pieces[part.name]) {
        if (before >= part.before && (!part.size || before < part.before * *part.size))
          names.push_back(name);
      }
    }
  }
  mesh = std::move(cut);
  return spec;
}

// `<["a"=2], device_ids=[1, 0]>`
absl::StatusOr<DeviceMesh> ScanShardyMesh(XlaScanner& scanner) {
  DeviceMesh mesh;
  PODSIM_RETURN_IF_ERROR(scanner.Expect("<"));
  PODSIM_RETURN_IF_ERROR(ScanAxes(scanner, mesh));
  if (scanner.Take(",")) {
    PODSIM_RETURN_IF_ERROR(scanner.Expect("device_ids"));
    PODSIM_RETURN_IF_ERROR(scanner.Expect("="));
    PODSIM_ASSIGN_OR_RETURN(const Shape ids, scanner.List("[", "]"));
    mesh.device_ids.emplace(ids.begin(), ids.end());
  }
  PODSIM_RETURN_IF_ERROR(scanner.Expect(">"));
  return mesh;
}

// `mesh['a'=2,'b'=4], device_ids=([2,4]T(1,0))`, or for one device `single_device[device_id=3]`,
// which older versions of XLA spell `maximal_mesh`.
absl::StatusOr<DeviceMesh> ScanXlaMesh(XlaScanner& scanner) {
  DeviceMesh mesh;
  if (scanner.Take("single_device") || scanner.Take("maximal_mesh")) {
    for (const char* token : {"[", "device_id", "="}) PODSIM_RETURN_IF_ERROR(scanner.Expect(token));
    PODSIM_ASSIGN_OR_RETURN(const int device, scanner.Number());
    mesh.device_ids = {device};
    PODSIM_RETURN_IF_ERROR(scanner.Expect("]"));
    return mesh;
  }
  PODSIM_RETURN_IF_ERROR(scanner.Expect("mesh"));
  PODSIM_RETURN_IF_ERROR(ScanAxes(scanner, mesh));
  XlaScanner ahead = scanner;
  if (!ahead.Take(",") || !ahead.Take("device_ids")) return mesh;
  scanner = ahead;
  for (const char* token : {"=", "("}) PODSIM_RETURN_IF_ERROR(scanner.Expect(token));
  if (XlaScanner(scanner).Take("[")) {
    PODSIM_ASSIGN_OR_RETURN(mesh.device_ids, scanner.Iota());
  } else {
    PODSIM_ASSIGN_OR_RETURN(const Shape ids, scanner.Numbers());
    mesh.device_ids.emplace(ids.begin(), ids.end());
  }
  PODSIM_RETURN_IF_ERROR(scanner.Expect(")"));
  return mesh;
}

// XLA also takes an axis by its position, as in '0'.
void NameNumberedAxes(const DeviceMesh& mesh, AxisParts& parts) {
  for (AxisPart& part : parts) {
    const int64_t position = ParseInt(part.name).value_or(-1);
    const bool is_name = std::ranges::count(mesh.axes, part.name) > 0;
    if (!is_name && position >= 0 && position < std::ssize(mesh.axes))
      part.name = mesh.axes[position];
  }
}

// `[{"a"}, {}]`, with an entry for each dimension. Shardy may follow one with a priority, as in p1.
absl::StatusOr<std::vector<AxisParts>> ScanDimensions(XlaScanner& scanner) {
  PODSIM_RETURN_IF_ERROR(scanner.Expect("["));
  std::vector<AxisParts> dimensions;
  while (!scanner.Take("]")) {
    if (!dimensions.empty()) PODSIM_RETURN_IF_ERROR(scanner.Expect(","));
    PODSIM_ASSIGN_OR_RETURN(dimensions.emplace_back(), ScanParts(scanner));
    if (scanner.Take("p")) PODSIM_RETURN_IF_ERROR(scanner.Number().status());
  }
  return dimensions;
}

// Unlike JAX's own form, these pad uneven tiles. `replicated` changes no tile, and is only checked.
absl::StatusOr<Sharding> TileAlongAxes(DeviceMesh mesh, std::vector<AxisParts> dimensions,
                                       const AxisParts& replicated) {
  dimensions.push_back(replicated);
  PODSIM_ASSIGN_OR_RETURN(PartitionSpec spec, CutAxes(mesh, dimensions));
  if (mesh.axes.empty())
    return mesh.device_ids ? Sharding::Maximal(mesh.device_ids->front()) : Sharding();
  PODSIM_RETURN_IF_ERROR(Sharding::Named(mesh, spec).status());
  spec.pop_back();
  PODSIM_ASSIGN_OR_RETURN(const Sharding named, Sharding::Named(mesh, spec));
  return Sharding::Tiled(named.grid(), named.devices(),
                         std::ssize(named.devices()) / Product(named.grid()));
}

absl::Status HoldsNoTiles() {
  return Refuse(Reason::kUnsupported,
                "a manual or unreduced sharding does not say where the parts of a tensor lie");
}

// What follows the dimensions: `, replicated={'a'}, unreduced=max{'b'}, manual={}, metadata={...}`.
// Returns the replicated axes.
absl::StatusOr<AxisParts> ScanXlaAttributes(XlaScanner& scanner) {
  AxisParts replicated;
  while (scanner.Take(",")) {
    PODSIM_ASSIGN_OR_RETURN(const std::string key, scanner.Name());
    PODSIM_RETURN_IF_ERROR(scanner.Expect("="));
    if (key == "metadata") {
      PODSIM_RETURN_IF_ERROR(scanner.SkipBlock());
    } else if (key == "replicated") {
      PODSIM_ASSIGN_OR_RETURN(replicated, ScanParts(scanner));
    } else if (key == "unreduced" || key == "manual") {
      const bool has_no_axes = scanner.Take("{") && scanner.Take("}");
      if (!has_no_axes) return HoldsNoTiles();
    } else {
      return absl::InvalidArgumentError(
          Unknown("attribute", key, {"replicated", "unreduced", "manual", "metadata"}));
    }
  }
  return replicated;
}

absl::StatusOr<Sharding> ScanXlaNamedSharding(std::string_view text) {
  XlaScanner scanner(text);
  PODSIM_RETURN_IF_ERROR(scanner.Expect("{"));
  PODSIM_ASSIGN_OR_RETURN(const DeviceMesh mesh, ScanXlaMesh(scanner));
  const bool is_one_device = mesh.axes.empty() && mesh.device_ids;
  std::vector<AxisParts> dimensions;
  if (!is_one_device) {
    scanner.Take(",");
    if (scanner.Take("manual") || scanner.Take("unreduced")) return HoldsNoTiles();
    if (!scanner.Take("replicated")) {
      PODSIM_ASSIGN_OR_RETURN(dimensions, ScanDimensions(scanner));
    }
  }
  PODSIM_ASSIGN_OR_RETURN(AxisParts replicated, ScanXlaAttributes(scanner));
  PODSIM_RETURN_IF_ERROR(scanner.Expect("}"));
  PODSIM_RETURN_IF_ERROR(scanner.ExpectEnd());
  for (AxisParts& parts : dimensions) NameNumberedAxes(mesh, parts);
  NameNumberedAxes(mesh, replicated);
  PODSIM_ASSIGN_OR_RETURN(const Sharding sharding, TileAlongAxes(mesh, dimensions, replicated));
  // XLA takes a single tile as replicated, whatever its rank and devices.
  const bool is_one_tile =
      sharding.kind() == Sharding::Kind::kTiled && Product(sharding.grid()) == 1;
  return is_one_tile ? Sharding() : sharding;
}

absl::StatusOr<Sharding> WithReason(std::string_view text, absl::StatusOr<Sharding> sharding) {
  if (sharding.ok() || ReasonOf(sharding.status()) == Reason::kUnsupported) return sharding;
  return Refuse(Reason::kInvalidSharding, "cannot read the sharding ", Quoted(text), ": ",
                sharding.status().message());
}

absl::StatusOr<DeviceMesh> FindMesh(XlaScanner& scanner, std::string_view text,
                                    const std::optional<DeviceMesh>& given) {
  if (scanner.Take("mesh")) return ScanShardyMesh(scanner);
  PODSIM_RETURN_IF_ERROR(scanner.Expect("@"));
  PODSIM_ASSIGN_OR_RETURN(const std::string name, scanner.Name());
  constexpr std::string_view kKeyword = "sdy.mesh";
  for (size_t at = 0; (at = text.find(kKeyword, at)) != std::string_view::npos;) {
    XlaScanner declaration(text.substr(at += kKeyword.size()));
    if (!declaration.Take("@") ||
        (declaration.Name().value_or("") == name && declaration.Take("=")))
      return ScanShardyMesh(declaration);
  }
  if (given) return *given;
  return absl::InvalidArgumentError(Cat("the mesh @", name,
                                        " is not there\n  Put its line, `sdy.mesh @", name,
                                        " = <[...]>`, before the sharding."));
}

absl::StatusOr<Sharding> ScanShardy(std::string_view text, const std::optional<DeviceMesh>& given) {
  constexpr std::string_view kKeyword = "#sdy.sharding";
  XlaScanner scanner(text.substr(std::min(text.size(), text.find(kKeyword))));
  PODSIM_RETURN_IF_ERROR(scanner.Expect(kKeyword));
  // An op's form is a list, with a sharding for each result.
  const bool is_list = scanner.Take("_per_value<[");
  PODSIM_RETURN_IF_ERROR(scanner.Expect("<"));
  PODSIM_ASSIGN_OR_RETURN(const DeviceMesh mesh, FindMesh(scanner, text, given));
  PODSIM_RETURN_IF_ERROR(scanner.Expect(","));
  PODSIM_ASSIGN_OR_RETURN(const std::vector<AxisParts> dimensions, ScanDimensions(scanner));
  AxisParts replicated;
  while (scanner.Take(",")) {
    if (scanner.Take("unreduced")) return HoldsNoTiles();
    PODSIM_RETURN_IF_ERROR(scanner.Expect("replicated"));
    PODSIM_RETURN_IF_ERROR(scanner.Expect("="));
    PODSIM_ASSIGN_OR_RETURN(replicated, ScanParts(scanner));
  }
  PODSIM_RETURN_IF_ERROR(scanner.Expect(">"));
  if (is_list) PODSIM_RETURN_IF_ERROR(scanner.Expect("]"));
  return TileAlongAxes(mesh, dimensions, replicated);
}

}  // namespace

bool IsShardy(std::string_view text) {
  return !Trim(text).starts_with("{") && text.find("sdy.") != std::string_view::npos;
}

absl::StatusOr<Sharding> ParseShardy(std::string_view text, const std::optional<DeviceMesh>& mesh) {
  return WithReason(text, ScanShardy(text, mesh));
}

bool IsAtXlaMesh(XlaScanner scanner) {
  return scanner.Take("mesh") || scanner.Take("single_device") || scanner.Take("maximal_mesh");
}

absl::StatusOr<Sharding> ParseXlaNamedSharding(std::string_view text) {
  return WithReason(text, ScanXlaNamedSharding(text));
}

absl::StatusOr<DeviceGroups> ScanMeshGroups(XlaScanner& scanner) {
  PODSIM_ASSIGN_OR_RETURN(DeviceMesh mesh, ScanXlaMesh(scanner));
  PODSIM_ASSIGN_OR_RETURN(AxisParts parts, ScanParts(scanner));
  NameNumberedAxes(mesh, parts);
  PODSIM_ASSIGN_OR_RETURN(const PartitionSpec along, CutAxes(mesh, {parts}));
  return mesh.GroupsAlong(along[0]);
}

}  // namespace podsim
