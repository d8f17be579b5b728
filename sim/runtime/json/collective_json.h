// The names and JSON fields of a collective.
#pragma once

#include <array>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/runtime/collective_spec.h"

namespace podsim {

inline constexpr std::array<std::string_view, 10> kCollectiveNames = {
    "all_reduce", "all_gather", "reduce_scatter", "all_to_all", "collective_permute",
    "broadcast",  "barrier",    "reduce",         "gather",     "scatter"};
inline constexpr std::array<std::string_view, 8> kAlgorithmNames = {
    "auto",   "ring",  "bidirectional_ring", "tree", "halving_doubling",
    "direct", "torus", "hierarchical"};
inline constexpr std::array<std::string_view, 5> kReductionNames = {"sum", "prod", "min", "max",
                                                                    "avg"};

struct PairCodec {
  static std::pair<int, int> Read(Json json) {
    if (json.Elements().size() != 2) json.FailExpecting("a source and a target");
    return {podsim::Read<int>(*json.At(0)), podsim::Read<int>(*json.At(1))};
  }
  static std::string Schema(SchemaDefinitions& definitions) {
    return Codec<std::vector<int>>::Schema(definitions);
  }
};

// A size for each peer: a count, or bytes with a unit.
struct PeerSizesCodec : ListCodec<int64_t, BytesCodec> {
  static std::vector<int64_t> Read(Json json) {
    if (json.Elements().size() == 0) json.FailExpecting("a size for each member of the group");
    return ListCodec::Read(json);
  }
};

// Throws BadInput where a key is missing, or is another op's and would change this one's meaning.
inline void RequireKeysOf(const CollectiveSpec& spec, Json json) {
  using Op = CollectiveOp;
  if (spec.op == Op::kCollectivePermute && !json.Find("pairs"))
    json.Fail("the key 'pairs' is missing");
  if (spec.op == Op::kAllToAll && spec.dimension != 0) {
    json["dimension"].Fail("all_to_all takes 'split_dimension' and 'concat_dimension'");
  }
  if (spec.root && !spec.has_root()) json["root"].Fail(Cat(NameOf(spec.op), " has no root"));
  if ((spec.op == Op::kAllGather || spec.op == Op::kReduceScatter || spec.op == Op::kGather ||
       spec.op == Op::kScatter) &&
      (spec.split_dimension != 0 || spec.concat_dimension != 0)) {
    json.Fail(
        Cat(NameOf(spec.op), " takes 'dimension', and no 'split_dimension' or 'concat_dimension'"));
  }
}

// For a struct derived from CollectiveSpec.
template <typename Struct>
Fields<Struct> CollectiveFields() {
  using S = CollectiveSpec;
  return {
      Required<&S::op, EnumCodec<CollectiveOp, kCollectiveNames>>("op", "Which collective."),
      Optional<&S::reduce, EnumCodec<Reduction, kReductionNames>>("reduce", "Default: sum."),
      Optional<&S::dimension>("dimension", "Of all_gather, reduce_scatter, gather and scatter."),
      Optional<&S::root>("root",
                         "Of broadcast, reduce, gather and scatter. Default: the group's first."),
      Optional<&S::split_dimension>("split_dimension", "Of all_to_all."),
      Optional<&S::concat_dimension>("concat_dimension", "Of all_to_all."),
      Optional<&S::pairs, ListCodec<std::pair<int, int>, PairCodec>>(
          "pairs", "Of collective_permute: [source, target] ids."),
      Optional<&S::algorithm, EnumCodec<Algorithm, kAlgorithmNames>>("algorithm", "Default: auto."),
  };
}

}  // namespace podsim
