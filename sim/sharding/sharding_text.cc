// Reads XLA's text for a sharding.
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/sharding/sharding.h"
#include "podsim/sim/sharding/xla/mesh_text.h"
#include "podsim/sim/sharding/xla/op_sharding.h"
#include "podsim/sim/sharding/xla/xla_scanner.h"

namespace podsim {
namespace {

using Type = OpSharding::Type;

absl::Status ScanDevices(XlaScanner& scanner, OpSharding& proto) {
  PODSIM_RETURN_IF_ERROR(scanner.Expect("="));
  PODSIM_ASSIGN_OR_RETURN(proto.tile_assignment_dimensions, scanner.List("[", "]"));
  if (scanner.Take("<=")) {
    PODSIM_ASSIGN_OR_RETURN(proto.tile_assignment_devices, scanner.Iota());
    return absl::OkStatus();
  }
  PODSIM_ASSIGN_OR_RETURN(const Shape devices, scanner.Numbers());
  proto.tile_assignment_devices.assign(devices.begin(), devices.end());
  if (devices.size() > 1) return absl::OkStatus();
  return absl::InvalidArgumentError("a list needs two devices; for one, write {maximal device=N}");
}

absl::Status ScanLastTileDims(XlaScanner& scanner, OpSharding& proto) {
  PODSIM_RETURN_IF_ERROR(scanner.Expect("="));
  PODSIM_RETURN_IF_ERROR(scanner.Expect("{"));
  do {
    const bool is_manual = scanner.Take("manual") || scanner.Take("unreduced");
    if (!is_manual) PODSIM_RETURN_IF_ERROR(scanner.Expect("replicated"));
    proto.last_tile_dims.push_back(is_manual ? Type::kManual : Type::kReplicated);
  } while (scanner.Take(","));
  return scanner.Expect("}");
}

absl::Status ScanAttribute(XlaScanner& scanner, OpSharding& proto) {
  if (scanner.Take("last_tile_dim_replicate")) {
    proto.replicate_on_last_tile_dim = true;
    return absl::OkStatus();
  }
  if (scanner.Take("last_tile_dims")) return ScanLastTileDims(scanner, proto);
  // These say nothing of where data lies.
  if (scanner.Take("shard_as") || scanner.Take("shard_like")) return scanner.Number().status();
  if (!scanner.Take("metadata")) return scanner.Unexpected("'}'");
  PODSIM_RETURN_IF_ERROR(scanner.Expect("="));
  return scanner.SkipBlock();
}

absl::Status Scan(XlaScanner& scanner, OpSharding& proto) {
  PODSIM_RETURN_IF_ERROR(scanner.Expect("{"));
  if (scanner.Take("{")) {
    proto.type = Type::kTuple;
    return absl::OkStatus();
  }
  if (scanner.Take("devices")) {
    proto.type = Type::kOther;
    PODSIM_RETURN_IF_ERROR(ScanDevices(scanner, proto));
  } else if (scanner.Take("maximal")) {
    proto.type = Type::kMaximal;
    PODSIM_RETURN_IF_ERROR(scanner.Expect("device"));
    PODSIM_RETURN_IF_ERROR(scanner.Expect("="));
    PODSIM_ASSIGN_OR_RETURN(proto.tile_assignment_devices.emplace_back(), scanner.Number());
  } else if (scanner.Take("manual") || scanner.Take("unreduced")) {
    proto.type = Type::kManual;
  } else if (scanner.Take("unknown")) {
    proto.type = Type::kUnknown;
  } else if (!scanner.Take("replicated")) {
    return scanner.Unexpected("'replicated', 'maximal' or 'devices'");
  }
  while (!scanner.Take("}")) PODSIM_RETURN_IF_ERROR(ScanAttribute(scanner, proto));
  return scanner.ExpectEnd();
}

}  // namespace

absl::StatusOr<Sharding> Sharding::Parse(std::string_view text) {
  if (IsShardy(text)) return ParseShardy(text);
  if (XlaScanner start(text); start.Take("{") && IsAtXlaMesh(start))
    return ParseXlaNamedSharding(text);
  XlaScanner scanner(text);
  OpSharding proto;
  const absl::Status status = Scan(scanner, proto);
  if (status.ok()) return proto.ToSharding();
  return Refuse(Reason::kInvalidSharding, "cannot read the sharding ", Quoted(text), ": ",
                status.message());
}

}  // namespace podsim
