// Reads XLA's text for a sharding into the fields of an OpSharding, which checks them.

#include <string_view>

#include "podsim/sim/base/support/text_cursor.h"
#include "podsim/sim/sharding/sharding.h"
#include "podsim/sim/sharding/xla/device_text.h"
#include "podsim/sim/sharding/xla/mesh_text.h"
#include "podsim/sim/sharding/xla/op_sharding.h"

namespace podsim {
namespace {

using Type = OpSharding::Type;

// `=[2,2]0,1,2,3` or `=[2,2]<=[4]`
void ScanDevices(TextCursor& in, OpSharding& proto) {
  in.Expect("=");
  proto.tile_assignment_dimensions = ScanList(in, "[", "]");
  if (in.Take("<=")) {
    proto.tile_assignment_devices = ScanIota(in);
    return;
  }
  proto.tile_assignment_devices = ScanNumbers(in);
  if (proto.tile_assignment_devices.size() == 1)
    in.Fail("a list needs two devices; for one, write {maximal device=N}");
}

// `={replicated, manual}`
void ScanLastTileDims(TextCursor& in, OpSharding& proto) {
  in.Expect("=");
  in.Expect("{");
  do {
    const bool is_manual = in.Take("manual") || in.Take("unreduced");
    if (!is_manual) in.Expect("replicated");
    proto.last_tile_dims.push_back(is_manual ? Type::kManual : Type::kReplicated);
  } while (in.Take(","));
  in.Expect("}");
}

// Shard groups and metadata say nothing of where data lies, and are passed over.
void ScanAttribute(TextCursor& in, OpSharding& proto) {
  if (in.Take("last_tile_dim_replicate")) {
    proto.replicate_on_last_tile_dim = true;
  } else if (in.Take("last_tile_dims")) {
    ScanLastTileDims(in, proto);
  } else if (in.Take("shard_as") || in.Take("shard_like")) {
    ScanNumber(in);
  } else if (in.Take("metadata")) {
    in.Expect("=");
    SkipBlock(in);
  } else {
    in.FailExpecting("'}'");
  }
}

OpSharding ScanOpSharding(std::string_view text) {
  TextCursor in(text);
  in.Expect("{");
  if (in.Take("{")) return {.type = Type::kTuple};
  OpSharding proto;
  if (in.Take("devices")) {
    proto.type = Type::kOther;
    ScanDevices(in, proto);
  } else if (in.Take("maximal")) {
    proto.type = Type::kMaximal;
    in.Expect("device");
    in.Expect("=");
    proto.tile_assignment_devices = {ScanNumber(in)};
  } else if (in.Take("manual") || in.Take("unreduced")) {
    proto.type = Type::kManual;
  } else if (in.Take("unknown")) {
    proto.type = Type::kUnknown;
  } else if (!in.Take("replicated")) {
    in.FailExpecting("'replicated', 'maximal' or 'devices'");
  }
  while (!in.Take("}")) ScanAttribute(in, proto);
  in.ExpectEnd();
  return proto;
}

}  // namespace

absl::StatusOr<Sharding> Sharding::Parse(std::string_view text) {
  if (IsShardy(text)) return ParseShardy(text);
  if (IsXlaNamedSharding(text)) return ParseXlaNamedSharding(text);
  try {
    return ScanOpSharding(text).ToSharding();
  } catch (const BadInput& error) {
    return UnreadableSharding(text, error);
  }
}

}  // namespace podsim
