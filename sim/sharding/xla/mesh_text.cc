#include "podsim/sim/sharding/xla/mesh_text.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/sharding/xla/device_text.h"
#include "podsim/sim/sharding/xla/sub_axes.h"

namespace podsim {
namespace {

std::string_view TakeBareName(TextCursor& in) {
  in.Peek();
  return in.TakeWhile([](char c) {
    return std::string_view(" \t\r\n,=:<>[]{}()").find(c) == std::string_view::npos;
  });
}

// In either kind of quotes, or a bare word.
std::string ScanName(TextCursor& in) {
  TextCursor ahead = in;
  const char first = ahead.Peek();
  const bool is_quoted = ahead.Take("\"") || ahead.Take("'");
  const std::string_view name =
      is_quoted ? ahead.TakeWhile([&](char c) { return c != first; }) : TakeBareName(ahead);
  const bool is_whole = is_quoted ? ahead.Take({&first, 1}) : !name.empty();
  if (!is_whole) in.FailExpecting("a name");
  in = ahead;
  return std::string(name);
}

// `["a"=2, "b"=4]`
DeviceMesh ScanAxes(TextCursor& in) {
  DeviceMesh mesh;
  in.Expect("[");
  if (in.Take("]")) return mesh;
  do {
    mesh.axes.push_back(ScanName(in));
    in.Expect("=");
    mesh.shape.push_back(ScanNumber(in));
  } while (in.Take(","));
  in.Expect("]");
  return mesh;
}

// `"a"` or `"b":(1)2`
AxisRef ScanAxisRef(TextCursor& in) {
  AxisRef ref{.name = ScanName(in)};
  if (!in.Take(":")) return ref;
  in.Expect("(");
  ref.pre_size = ScanNumber(in);
  in.Expect(")");
  ref.size = ScanNumber(in);
  return ref;
}

// `{"a", "b":(1)2, ?}`. The question mark allows more axes, and says nothing of where data lies.
AxisRefs ScanAxisRefs(TextCursor& in) {
  AxisRefs refs;
  in.Expect("{");
  if (in.Take("}")) return refs;
  do {
    if (in.Take("?")) break;
    refs.push_back(ScanAxisRef(in));
  } while (in.Take(","));
  in.Expect("}");
  return refs;
}

// `[{"a"}, {}]`, with an entry for each dimension. Shardy may follow one with a priority, as in p1.
std::vector<AxisRefs> ScanDimensions(TextCursor& in) {
  std::vector<AxisRefs> dimensions;
  in.Expect("[");
  in.Items("]", [&] {
    dimensions.push_back(ScanAxisRefs(in));
    if (in.Take("p")) ScanNumber(in);
  });
  return dimensions;
}

// `<["a"=2], device_ids=[1, 0]>`
DeviceMesh ScanShardyMesh(TextCursor& in) {
  in.Expect("<");
  DeviceMesh mesh = ScanAxes(in);
  if (in.Take(",")) {
    for (const char* token : {"device_ids", "=", "["}) in.Expect(token);
    mesh.device_ids = ScanNumbers(in);
    in.Expect("]");
  }
  in.Expect(">");
  return mesh;
}

// `mesh['a'=2,'b'=4], device_ids=([2,4]T(1,0))`, or for one device `single_device[device_id=3]`,
// which older versions of XLA spell `maximal_mesh`.
DeviceMesh ScanXlaMesh(TextCursor& in) {
  if (in.Take("single_device") || in.Take("maximal_mesh")) {
    for (const char* token : {"[", "device_id", "="}) in.Expect(token);
    const int device = ScanNumber(in);
    in.Expect("]");
    return {.device_ids = std::vector{device}};
  }
  in.Expect("mesh");
  DeviceMesh mesh = ScanAxes(in);
  TextCursor ahead = in;
  const bool has_device_ids = ahead.Take(",") && ahead.Take("device_ids");
  if (!has_device_ids) return mesh;
  in = ahead;
  in.Expect("=");
  in.Expect("(");
  mesh.device_ids = in.Peek() == '[' ? ScanIota(in) : ScanNumbers(in);
  in.Expect(")");
  return mesh;
}

// XLA also takes an axis by its position, as in '0'.
void NameNumberedAxes(const DeviceMesh& mesh, AxisRefs& refs) {
  for (AxisRef& ref : refs) {
    const int64_t position = ParseInt(ref.name).value_or(-1);
    const bool is_name = std::ranges::count(mesh.axes, ref.name) > 0;
    if (!is_name && position >= 0 && position < std::ssize(mesh.axes))
      ref.name = mesh.axes[position];
  }
}

// Unlike JAX's own form, these pad uneven tiles. `replicated` changes no tile, and is only checked,
// by reading it as one more dimension.
Sharding TileAlongAxes(const DeviceMesh& whole, std::vector<AxisRefs> dimensions,
                       const AxisRefs& replicated) {
  dimensions.push_back(replicated);
  auto [mesh, spec] = SplitIntoSubAxes(whole, dimensions);
  if (mesh.axes.empty())
    return mesh.device_ids ? Sharding::Maximal(mesh.device_ids->front()) : Sharding();
  ValueOrBadInput(Sharding::Named(mesh, spec));
  spec.pop_back();
  const Sharding named = ValueOrBadInput(Sharding::Named(mesh, spec));
  const int64_t copies = std::ssize(named.devices()) / Product(named.grid());
  return ValueOrBadInput(Sharding::Tiled(named.grid(), named.devices(), copies));
}

absl::Status HoldsNoTiles() {
  return Refuse(Reason::kUnsupported,
                "a manual or unreduced sharding does not say where the parts of a tensor lie");
}

// What follows the dimensions: `, replicated={'a'}, unreduced=max{'b'}, manual={}, metadata={...}`.
// Returns the replicated axes.
absl::StatusOr<AxisRefs> ScanXlaAttributes(TextCursor& in) {
  AxisRefs replicated;
  while (in.Take(",")) {
    const std::string key = ScanName(in);
    in.Expect("=");
    if (key == "metadata") {
      SkipBlock(in);
    } else if (key == "replicated") {
      replicated = ScanAxisRefs(in);
    } else if (key == "unreduced" || key == "manual") {
      const bool has_no_axes = in.Take("{") && in.Take("}");
      if (!has_no_axes) return HoldsNoTiles();
    } else {
      in.Fail(Unknown("attribute", key, {"replicated", "unreduced", "manual", "metadata"}));
    }
  }
  return replicated;
}

absl::StatusOr<Sharding> ScanXlaNamedSharding(std::string_view text) {
  TextCursor in(text);
  in.Expect("{");
  const DeviceMesh mesh = ScanXlaMesh(in);
  const bool is_one_device = mesh.axes.empty() && mesh.device_ids;
  std::vector<AxisRefs> dimensions;
  if (!is_one_device) {
    in.Take(",");
    if (in.Take("manual") || in.Take("unreduced")) return HoldsNoTiles();
    if (!in.Take("replicated")) dimensions = ScanDimensions(in);
  }
  PODSIM_ASSIGN_OR_RETURN(AxisRefs replicated, ScanXlaAttributes(in));
  in.Expect("}");
  in.ExpectEnd();
  for (AxisRefs& refs : dimensions) NameNumberedAxes(mesh, refs);
  NameNumberedAxes(mesh, replicated);
  const Sharding sharding = TileAlongAxes(mesh, dimensions, replicated);
  // XLA takes a single tile as replicated, whatever its rank and devices.
  const bool is_one_tile =
      sharding.kind() == Sharding::Kind::kTiled && Product(sharding.grid()) == 1;
  return is_one_tile ? Sharding() : sharding;
}

// The first `sdy.mesh @name = <...>` of the text, or the first mesh that has no name.
std::optional<DeviceMesh> FindDeclaredMesh(std::string_view text, std::string_view name) {
  constexpr std::string_view kKeyword = "sdy.mesh";
  for (size_t at = text.find(kKeyword); at != std::string_view::npos;
       at = text.find(kKeyword, at + 1)) {
    TextCursor in(text.substr(at + kKeyword.size()));
    const bool is_anonymous = !in.Take("@");
    if (is_anonymous || (ScanName(in) == name && in.Take("="))) return ScanShardyMesh(in);
  }
  return std::nullopt;
}

// `mesh<...>` or `@name`
DeviceMesh ScanMeshOrItsName(TextCursor& in, std::string_view text,
                             const std::optional<DeviceMesh>& given) {
  if (in.Take("mesh")) return ScanShardyMesh(in);
  in.Expect("@");
  const std::string name = ScanName(in);
  if (std::optional<DeviceMesh> declared = FindDeclaredMesh(text, name))
    return *std::move(declared);
  if (given) return *given;
  in.Fail(Cat("the mesh @", name, " is not there\n  Put its line, `sdy.mesh @", name,
              " = <[...]>`, before the sharding."));
}

absl::StatusOr<Sharding> ScanShardy(std::string_view text, const std::optional<DeviceMesh>& given) {
  constexpr std::string_view kKeyword = "#sdy.sharding";
  TextCursor in(text.substr(std::min(text.size(), text.find(kKeyword))));
  in.Expect(kKeyword);
  // An op's form is a list, with a sharding for each result.
  const bool is_list = in.Take("_per_value<[");
  in.Expect("<");
  const DeviceMesh mesh = ScanMeshOrItsName(in, text, given);
  in.Expect(",");
  const std::vector<AxisRefs> dimensions = ScanDimensions(in);
  AxisRefs replicated;
  while (in.Take(",")) {
    if (in.Take("unreduced")) return HoldsNoTiles();
    in.Expect("replicated");
    in.Expect("=");
    replicated = ScanAxisRefs(in);
  }
  in.Expect(">");
  if (is_list) in.Expect("]");
  return TileAlongAxes(mesh, dimensions, replicated);
}

}  // namespace

bool IsShardy(std::string_view text) {
  return !Trim(text).starts_with("{") && text.find("sdy.") != std::string_view::npos;
}

absl::StatusOr<Sharding> ParseShardy(std::string_view text, const std::optional<DeviceMesh>& mesh) {
  try {
    return ScanShardy(text, mesh);
  } catch (const BadInput& error) {
    return UnreadableSharding(text, error);
  }
}

bool IsXlaNamedSharding(std::string_view text) {
  TextCursor in(text);
  return in.Take("{") && IsAtXlaMesh(in);
}

absl::StatusOr<Sharding> ParseXlaNamedSharding(std::string_view text) {
  try {
    return ScanXlaNamedSharding(text);
  } catch (const BadInput& error) {
    return UnreadableSharding(text, error);
  }
}

absl::Status UnreadableSharding(std::string_view text, const BadInput& error) {
  return Refuse(Reason::kInvalidSharding, "cannot read the sharding ", Quoted(text), ": ",
                error.problem());
}

bool IsAtXlaMesh(TextCursor in) {
  return in.Take("mesh") || in.Take("single_device") || in.Take("maximal_mesh");
}

DeviceGroups ScanMeshGroups(TextCursor& in) {
  const DeviceMesh mesh = ScanXlaMesh(in);
  AxisRefs refs = ScanAxisRefs(in);
  NameNumberedAxes(mesh, refs);
  const SplitMesh split = SplitIntoSubAxes(mesh, {refs});
  return ValueOrBadInput(split.mesh.GroupsAlong(split.spec[0]));
}

}  // namespace podsim
