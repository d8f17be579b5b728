// `run` with `hlo`.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/lowering/run_hlo.h"
#include "podsim/sim/model/json/model_json.h"
#include "podsim/sim/model/tensor_literal.h"
#include "podsim/sim/scenario/display/hlo_display.h"
#include "podsim/sim/scenario/steps/simulated_step.h"
#include "podsim/sim/scenario/steps/step.h"
#include "podsim/sim/sharding/json/sharding_json.h"
#include "podsim/sim/tpu/create_mesh.h"

namespace podsim {

// A list of ids, or a mesh to create.
using DeviceOrder = std::variant<std::vector<int>, MeshOptions>;

// A module's path, or else the lines of its text.
using HloSource = std::variant<std::string, std::vector<std::string>>;

struct HloInput : SimulationInput {
  std::optional<HloSource> hlo;
  std::optional<HloSource> unsharded;
  std::optional<std::vector<TensorLiteral>> global_inputs;
  std::vector<ShardingInput> input_shardings;
  std::vector<ShardingInput> output_shardings;
  std::optional<std::vector<std::vector<TensorLiteral>>> inputs;
  DeviceOrder device_order;
  Keyed<int64_t> trip_counts;
  Keyed<int64_t> branches;
  std::optional<bool> undo_widening;
  std::optional<bool> overlap;
  bool as_compiled = false;
  std::optional<Attention> attention;
  bool range = true;
  bool check_memory = true;
  int64_t large_bytes = HloOptions().large_bytes;
  double memory_fraction = HloOptions().memory_fraction;
  // For the notes in the answer. It is no key of a scenario.
  HloOptionNames option_names;
};

struct FractionCodec : Codec<double> {
  static double Read(Json json);
};

template <>
struct Codec<HloSource> {
  PODSIM_CODEC_FUNCTIONS(HloSource);
};

template <>
struct Codec<DeviceOrder> {
  PODSIM_CODEC_FUNCTIONS(DeviceOrder);
};

template <typename Struct>
Fields<Struct> HloFields() {
  using I = HloInput;
  return {
      Optional<&I::hlo>("hlo", "The path of a compiled module, as text or binary; or its lines."),
      Optional<&I::unsharded>("unsharded",
                              "For HLO: the module for one device, whose outputs must agree."),
      Optional<&I::global_inputs>("global_inputs",
                                  "For HLO, in place of inputs: each whole array."),
      Optional<&I::input_shardings>("input_shardings",
                                    "Of global_inputs. Default: the parameters' own."),
      Optional<&I::output_shardings>(
          "output_shardings", "With unsharded: which device holds which tile of each output."),
      Optional<&I::inputs>("inputs", "For HLO, as [device][parameter]. Default: shape-only."),
      Optional<&I::device_order>("device_order",
                                 "For HLO: each partition's id, or a mesh to create."),
      Optional<&I::trip_counts>("trip_counts", "For HLO: a loop's name, and how often it turns."),
      Optional<&I::branches>("branches", "For HLO: a conditional's name, and the branch to take."),
      Optional<&I::undo_widening>("undo_widening",
                                  "For HLO: takes widened arrays at their own width."),
      Optional<&I::overlap>("overlap", "For HLO: runs collectives beside independent compute."),
      Optional<&I::as_compiled>("as_compiled",
                                "For HLO: runs a laptop's module as the CPU compiler made it."),
      Optional<&I::attention, EnumCodec<Attention, kAttentionNames>>(
          "attention", "For HLO: how a laptop's attention will run. Default: both readings."),
      Optional<&I::range>("range", "For HLO: whether to answer time_range_ns and memory_range."),
      Optional<&I::check_memory>("check_memory", "For HLO: off, it runs even if it does not fit."),
      Optional<&I::memory_fraction, FractionCodec>(
          "memory_fraction", "For HLO: the share of a GPU's memory in JAX's pool."),
      Optional<&I::large_bytes, BytesCodec>(
          "large_bytes", "For HLO: all-gathers and replicated arrays of this size are flagged."),
  };
}

absl::Status AnswerHlo(const HloInput& input, const StepContext& context, JsonWriter& out);

}  // namespace podsim
