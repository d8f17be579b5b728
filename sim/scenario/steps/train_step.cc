#include "podsim/sim/scenario/steps/train_step.h"

#include <cmath>

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/formats/transformer_file.h"
#include "podsim/sim/lowering/json/kernel_json.h"
#include "podsim/sim/scenario/display/train_display.h"
#include "podsim/sim/training/json/training_json.h"

namespace podsim {
namespace {

struct TrainInput : SimulationInput, TrainingJob {
  std::optional<Json> model_json;

  void Require(Json step) const {
    if (step.Given("saved") && saved.empty() && offloaded.empty())
      step["saved"].Fail(R"(to save nothing, write "recompute": "full")");
  }
};

// A name or a path is looked up once the step's folder is known.
struct TrainedModelCodec {
  static Json Read(Json json) { return json.is_string() ? json : json.Members(); }
  static std::string Schema(SchemaDefinitions& definitions) {
    return AnyOfSchema(
        {Codec<std::string>::Schema(definitions), Codec<Transformer>::Schema(definitions)});
  }
};

Transformer ReadTrainedModel(Json json, const std::string& folder) {
  if (!json.is_string()) return Read<Transformer>(json);
  try {
    return LoadTransformer(json.AsString(), folder);
  } catch (const BadInput& error) {
    if (!error.place().file.empty()) throw;
    json.Fail(error.problem());
  }
}

absl::Status AnswerTrain(const TrainInput& input, const StepContext& context, JsonWriter& out) {
  TrainingJob job = input;
  job.model = ReadTrainedModel(*input.model_json, context.folder);
  return AnswerTraining(job, input, context, out);
}

double TenthsOfAPercent(double share) { return std::round(share * 1000) / 10; }

void WriteTrainingMemory(const TrainingMemory& memory, JsonWriter& out) {
  out.Key("memory").BeginObject();
  out.Member("weight_bytes", memory.weights).Member("gradient_bytes", memory.gradients);
  out.Member("optimizer_bytes", memory.optimizer).Member("activation_bytes", memory.activations);
  out.Member("offloaded_bytes", memory.offloaded);
  // As for a module, which takes the state and gives it back in the same buffers.
  const int64_t state = memory.weights + memory.optimizer;
  out.Member("argument_bytes", state).Member("output_bytes", state).Member("donated_bytes", state);
  out.Member("temporary_bytes", memory.peak() - state).Member("peak_bytes", memory.peak());
  out.Member("capacity", memory.capacity)
      .Member("fits", memory.fits())
      .Member("stage", memory.stage);
  out.EndObject();
}

void WriteComputeTimes(const ComputeTimes& compute, JsonWriter& out) {
  out.Key("busiest_device").BeginObject();
  out.Member("product_ns", ToNanoseconds(compute.products));
  out.Member("attention_ns", ToNanoseconds(compute.attention));
  out.Member("elementwise_ns", ToNanoseconds(compute.elementwise));
  out.Member("launch_gap_ns", ToNanoseconds(compute.launch_gaps));
  out.Member("step_overhead_ns", ToNanoseconds(compute.step_overhead));
  out.Member("host_ns", ToNanoseconds(compute.host));
  out.EndObject();
}

}  // namespace

template <>
struct Table<TrainInput> {
  static Fields<TrainInput> Make() {
    using J = TrainingJob;
    const Fields<TrainInput> fields = {
        Optional<&J::stack, EnumCodec<TrainingStack, kStackNames>>(
            "stack", "Whose schedule, overlap and overheads. Default: megatron."),
        Required<&TrainInput::model_json, TrainedModelCodec>(
            "model", "Its sizes, its name, or the path of a Hugging Face config.json."),
        Required<&J::seq>("seq", "Tokens in a sequence."),
        Required<&J::global_batch>("global_batch", "Sequences in a step."),
        Optional<&J::micro_batch>("micro_batch", "Sequences that one rank runs at once."),
        Optional<&J::precision>("dtype", "bf16, f16, f8, tf32 or f32."),
        Optional<&J::flash_attention>("flash_attention", "Whether attention is fused."),
        Optional<&J::dp>("dp", "Data parallelism. Default: the devices that are left."),
        Optional<&J::tp>("tp", "Tensor parallelism."),
        Optional<&J::pp>("pp", "Pipeline stages."),
        Optional<&J::cp>("cp", "Context parallelism."),
        Optional<&J::ep>("ep", "Expert parallelism, within dp."),
        Optional<&J::dp_replicate>("dp_replicate", "Copies of the sharded state, within dp."),
        Optional<&J::interleave>("interleave", "Chunks of layers on each stage."),
        Optional<&J::schedule, EnumCodec<PipelineSchedule, kPipelineScheduleNames>>(
            "schedule", "Of the pipeline."),
        Optional<&J::sequence_parallel>("sequence_parallel", "Whether tp splits the norms too."),
        Optional<&J::sharding, EnumCodec<StateSharding, kStateShardingNames>>(
            "sharding", "What is split over dp."),
        Optional<&J::recompute, EnumCodec<Recompute, kRecomputeNames>>(
            "recompute", "What the backward pass computes again."),
        Optional<&J::saved, ActivationsCodec>("saved", "In place of recompute: what is kept."),
        Optional<&J::offloaded, ActivationsCodec>("offloaded", "What is kept on the host."),
        Optional<&J::overlap>("overlap", "Whether dp and pp traffic runs beside compute."),
        Optional<&J::tp_overlap>("tp_overlap", "Whether tp traffic does."),
        Optional<&J::overheads>("overheads", "In place of the stack's own."),
        Optional<&J::check_memory>("check_memory", "Off, a step that does not fit still runs."),
        Optional<&SimulationInput::jitter, JitterCodec>(
            "jitter", "With a seed, compute takes up to this share longer.")};
    return fields + SimulationFields<TrainInput>();
  }
};

void WriteTrainingSummary(const TrainingResult& result, JsonWriter& out) {
  out.Member("tokens_per_second", SaturatingRound(result.tokens_per_second));
  out.Member("mfu_percent", TenthsOfAPercent(result.mfu));
  out.Member("utilization_percent", TenthsOfAPercent(result.utilization));
  out.Member("parameters", result.parameters);
  WriteTrainingLayout(result.layout, out.Key("layout"));
  WriteTrainingMemory(result.memory, out);
  WriteComputeTimes(result.compute, out);
}

absl::Status AnswerTraining(const TrainingJob& job, const SimulationInput& input,
                            const StepContext& context, JsonWriter& out) {
  return Simulate(input, context, out, [&](Cluster& cluster) {
    PODSIM_ASSIGN_OR_RETURN(const TrainingResult result, RunTraining(cluster, job));
    WriteRunResult(context.topology, result.run, out);
    WriteBreakdown(result.run, std::ssize(result.device_order), out);
    WriteTrainingSummary(result, out);
    out.Member("device_order", result.device_order)
        .Member("devices_run_in_full", result.devices_run_in_full);
    WriteCalibration(result.run.calibration, out);
    out.Member("warnings", result.run.warnings);
    return absl::OkStatus();
  });
}

std::vector<StepKind> TrainingSteps() {
  return {MakeStep<TrainInput, AnswerTrain>(
      "train", "Runs one training step of a transformer.",
      [](const Answered& answered) { return DisplayTraining(answered.answer); })};
}

}  // namespace podsim
