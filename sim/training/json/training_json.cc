#include "podsim/sim/training/json/training_json.h"

#include "podsim/sim/base/limits.h"

namespace podsim {
namespace {

struct ModelInput : Transformer {};
struct OverheadsInput : StackOverheads {};

struct TimeFactorCodec : Codec<double> {
  static double Read(Json json) {
    const double factor = json.AsDouble();
    if (factor < 0.01 || factor > 100) json.FailExpecting("a factor from 0.01 to 100");
    return factor;
  }
};

}  // namespace

template <>
struct Table<ModelInput> {
  static constexpr std::string_view kName = "transformer";
  static Fields<ModelInput> Make() {
    using T = Transformer;
    using Size = RangeCodec<1, limits::kModelSize>;
    using SizeOrNone = RangeCodec<0, limits::kModelSize>;
    return {
        Required<&T::layers, Size>("layers", "How many layers."),
        Required<&T::hidden, Size>("hidden", "The width of a token's state."),
        Required<&T::heads, Size>("heads", "Attention heads."),
        Optional<&T::kv_heads, Size>("kv_heads", "Default: heads."),
        Optional<&T::head_dim, Size>("head_dim", "Default: hidden / heads."),
        Optional<&T::ffn, Size>("ffn", "The width of the MLP or an expert. Default: 4 x hidden."),
        Required<&T::vocab, Size>("vocab", "The size of the vocabulary."),
        Optional<&T::gated_mlp>("gated_mlp", "Whether the MLP has a gate, as SwiGLU does."),
        Optional<&T::tied_embeddings>("tied_embeddings", "Whether input and output share weights."),
        Optional<&T::experts, SizeOrNone>("experts", "Of a mixture of experts."),
        Optional<&T::experts_per_token, SizeOrNone>("experts_per_token", "How many a token uses."),
        Optional<&T::shared_ffn, SizeOrNone>("shared_ffn", "The width of a shared expert."),
        Optional<&T::window, SizeOrNone>("window", "Of sliding-window attention."),
        Optional<&T::windowed_layers, SizeOrNone>("windowed_layers", "Default: all.")};
  }
};

template <>
struct Table<OverheadsInput> {
  static constexpr std::string_view kName = "stack_overheads";
  static Fields<OverheadsInput> Make() {
    using O = StackOverheads;
    return {
        Optional<&O::product_factor, TimeFactorCodec>("product_factor", "On products' times."),
        Optional<&O::attention_factor, TimeFactorCodec>("attention_factor", "On attention's."),
        Optional<&O::elementwise_factor, TimeFactorCodec>("elementwise_factor", "On the rest."),
        Optional<&O::layer_launch>("layer_launch", "The host's time for a layer's forward pass."),
        Optional<&O::step>("step", "Once a step.")};
  }
};

Transformer Codec<Transformer>::Read(Json json) { return podsim::Read<ModelInput>(json); }

std::string Codec<Transformer>::Schema(SchemaDefinitions& definitions) {
  return Codec<ModelInput>::Schema(definitions);
}

StackOverheads Codec<StackOverheads>::Read(Json json) { return podsim::Read<OverheadsInput>(json); }

std::string Codec<StackOverheads>::Schema(SchemaDefinitions& definitions) {
  return Codec<OverheadsInput>::Schema(definitions);
}

void WriteTrainingLayout(const TrainingLayout& layout, JsonWriter& out) {
  out.BeginObject();
  out.Member("dp", layout.dp).Member("tp", layout.tp).Member("pp", layout.pp);
  out.Member("cp", layout.cp).Member("ep", layout.ep).Member("dp_replicate", layout.dp_replicate);
  out.Member("micro_batch", layout.micro_batch).Member("interleave", layout.interleave);
  out.Member("schedule", kPipelineScheduleNames.at(static_cast<size_t>(layout.schedule)));
  out.Member("sequence_parallel", layout.sequence_parallel);
  out.Member("sharding", kStateShardingNames.at(static_cast<size_t>(layout.sharding)));
  if (layout.recompute)
    out.Member("recompute", kRecomputeNames.at(static_cast<size_t>(*layout.recompute)));
  out.Member("overlap", layout.overlap).Member("tp_overlap", layout.tp_overlap);
  out.EndObject();
}

}  // namespace podsim
