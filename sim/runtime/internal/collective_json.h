// The names and JSON fields of a collective.
#pragma once

#include <array>

#include "podsim/sim/base/internal/fields.h"
#include "podsim/sim/runtime/collective_spec.h"

namespace podsim {

inline constexpr std::array<std::string_view, 7> kCollectiveNames = {
    "all_reduce",         "all_gather", "reduce_scatter", "all_to_all",
    "collective_permute", "broadcast",  "barrier"};
inline constexpr std::array<std::string_view, 8> kAlgorithmNames = {
    "auto",   "ring",  "bidirectional_ring", "tree", "halving_doubling",
    "direct", "torus", "hierarchical"};
inline constexpr std::array<std::string_view, 4> kReductionNames = {"sum", "prod", "min", "max"};

struct PairCodec {
  static std::pair<int, int> Read(Json json) {
    if (json.Elements().size() != 2) json.FailExpecting("a source and a target");
    return {podsim::Read<int>(*json.At(0)), podsim::Read<int>(*json.At(1))};
  }
  static std::string Schema(SchemaDefinitions& definitions) {
    return Codec<std::vector<int>>::Schema(definitions);
  }
};

// For a struct derived from CollectiveSpec.
template <typename Struct>
Fields<Struct> CollectiveFields() {
  using S = CollectiveSpec;
  return {
      Required<&S::op, EnumCodec<CollectiveOp, kCollectiveNames>>("op", "Which collective."),
      Optional<&S::reduce, EnumCodec<Reduction, kReductionNames>>("reduce", "Default: sum."),
      Optional<&S::dimension>("dimension", "Of all_gather and reduce_scatter."),
      Optional<&S::split_dimension>("split_dimension", "Of all_to_all."),
      Optional<&S::concat_dimension>("concat_dimension", "Of all_to_all."),
      Optional<&S::pairs, ListCodec<std::pair<int, int>, PairCodec>>(
          "pairs", "Of collective_permute: [source, target] ids."),
      Optional<&S::algorithm, EnumCodec<Algorithm, kAlgorithmNames>>("algorithm", "Default: auto."),
  };
}

}  // namespace podsim
