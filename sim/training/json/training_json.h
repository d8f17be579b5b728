// Models, and the choices of a training job, in JSON.
#pragma once

#include <array>
#include <string_view>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/training/training.h"

namespace podsim {

inline constexpr std::array<std::string_view, 3> kStackNames = {"megatron", "fsdp", "maxtext"};
inline constexpr std::array<std::string_view, 3> kStateShardingNames = {"none", "optimizer",
                                                                        "full"};
inline constexpr std::array<std::string_view, 3> kRecomputeNames = {"none", "selective", "full"};
inline constexpr std::array<std::string_view, 2> kPipelineScheduleNames = {"1f1b", "gpipe"};
inline constexpr std::array<std::string_view, 11> kActivationNames = {"decoder_layer_input",
                                                                      "norms",
                                                                      "query_proj",
                                                                      "key_proj",
                                                                      "value_proj",
                                                                      "scores",
                                                                      "context",
                                                                      "out_proj",
                                                                      "mlpwi_0",
                                                                      "mlpwi_1",
                                                                      "mlp_activation"};

using ActivationsCodec = ListCodec<Activation, EnumCodec<Activation, kActivationNames>>;

template <>
struct Codec<Transformer> {
  PODSIM_CODEC_FUNCTIONS(Transformer);
};
template <>
struct Codec<StackOverheads> {
  PODSIM_CODEC_FUNCTIONS(StackOverheads);
};

// With the keys of a `train` step.
void WriteTrainingLayout(const TrainingLayout& layout, JsonWriter& out);

}  // namespace podsim
