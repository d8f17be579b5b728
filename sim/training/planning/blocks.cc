// A layer is written down once, from its input to its output. Each step adds its kernels to the
// forward pass and their gradients to the backward pass. If the step's result is not kept, its
// forward kernels are also added to the recomputation, which comes before the backward pass.
//
// Tensor parallelism is Megatron's: the first product of attention and of the MLP is split by
// columns and the second by rows, so that each pair ends in one reduction. With sequence
// parallelism that is a reduce-scatter, and an all-gather comes before the next pair.
#include "podsim/sim/training/planning/blocks.h"

#include <algorithm>
#include <ranges>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/kernels/kernel_spec.h"
#include "podsim/sim/training/planning/stacks.h"

namespace podsim {
namespace {

using BlockOps = std::vector<std::variant<BlockKernel, BlockCollective>>;

struct LayerStep {
  BlockOps forward;
  BlockOps backward;
};

BlockOps operator+(BlockOps first, const BlockOps& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

LayerStep operator+(const LayerStep& first, const LayerStep& second) {
  return {first.forward + second.forward, second.backward + first.backward};
}

// The share of a causal layer's scores that the sliding windows leave, over all layers.
double WindowedShare(const TrainingJob& job) {
  const Transformer& model = job.model;
  if (model.window == 0 || model.window >= job.seq) return 1;
  const double beyond = 1 - (static_cast<double>(model.window) / job.seq);
  const double windowed =
      static_cast<double>(model.windowed_layers.value_or(model.layers)) / model.layers;
  return 1 - (windowed * beyond * beyond);
}

int MlpMatrices(const Transformer& model) { return model.gated_mlp ? 3 : 2; }

// Of one layer: all but the experts'.
double DenseLayerParameters(const Transformer& model) {
  const double attention = 2.0 * (model.heads + model.kv_heads) * model.head_dim;
  const double mlp = MlpMatrices(model) * (model.experts > 0 ? model.shared_ffn : model.ffn);
  return model.hidden * (attention + mlp + model.experts);
}

double ParametersOfAnExpert(const Transformer& model) {
  return static_cast<double>(MlpMatrices(model)) * model.hidden * model.ffn;
}

class BlockWriter {
 public:
  BlockWriter(const TrainingJob& job, const TrainingLayout& layout)
      : job_(job),
        model_(job.model),
        layout_(layout),
        value_bytes_(BytesPerValue(job)),
        precision_(job.precision == Precision::kF8 ? Precision::kBf16 : job.precision),
        tokens_(int64_t{layout.micro_batch} * (job.seq / layout.cp)),
        state_bytes_(Bytes(tokens_, model_.hidden)),
        own_state_bytes_(layout.sequence_parallel ? state_bytes_ / layout.tp : state_bytes_) {}

  int64_t boundary_bytes() const { return SaturatingRound(state_bytes_ / layout_.tp); }

  ModelBlock Embedding() {
    Begin("embedding");
    const int64_t rows = Split(model_.vocab);
    block_.dense_parameters = rows * model_.hidden;
    // The gradient is a whole table, which is cleared and then added to.
    const LayerStep lookup{{Elementwise(2 * state_bytes_)},
                           {Elementwise((2 * state_bytes_) + Bytes(rows, model_.hidden))}};
    Add(lookup + LayerStep{Reduce(state_bytes_), Gather(state_bytes_)});
    return Finish(/*launches=*/0);
  }

  ModelBlock Layer() {
    Begin("layer");
    Keep(Activation::kLayerInput, own_state_bytes_);
    AddAttention();
    AddMlps();
    return Finish(/*launches=*/1);
  }

  ModelBlock Output() {
    Begin("output");
    const int64_t columns = Split(model_.vocab);
    const double logits = static_cast<double>(tokens_) * static_cast<double>(columns);
    const double loss_bytes =
        logits * std::max(RulesOf(job_.stack).bytes_per_logit, 2 * value_bytes_);
    const bool has_own_weights = !model_.tied_embeddings || layout_.pp > 1;
    if (has_own_weights) block_.dense_parameters = columns * model_.hidden;
    Add(Pointwise(2 * own_state_bytes_));
    Add(ColumnProduct({.precision = precision_, .m = tokens_, .n = columns, .k = model_.hidden},
                      state_bytes_));
    Add({{Elementwise(loss_bytes)}, {Elementwise(loss_bytes)}});
    // 1F1B works the loss and its gradient out at once, but GPipe holds every micro-batch's logits.
    // A compiler spreads those over the stages.
    const bool keeps_logits = layout_.schedule == PipelineSchedule::kGpipe;
    const int holders = RulesOf(job_.stack).is_compiled ? layout_.pp : 1;
    block_.kept_bytes =
        SaturatingRound((2 * own_state_bytes_) + (keeps_logits ? loss_bytes / holders : 0));
    block_.working_bytes = SaturatingRound(keeps_logits ? 0 : loss_bytes);
    return Finish(/*launches=*/0);
  }

 private:
  // The matrices of one MLP, or of all the experts on the device.
  struct Mlp {
    int64_t count = 1;
    // That each gets.
    int64_t tokens = 0;
    int64_t width = 0;
  };

  int64_t Split(int64_t size) const { return CeilDivide(size, layout_.tp); }
  double Bytes(int64_t rows, int64_t columns) const {
    return static_cast<double>(rows) * static_cast<double>(columns) * value_bytes_;
  }

  void Begin(std::string_view name) {
    block_ = {.name = name};
    part_ = name;
    whole_ = {};
    recomputed_.clear();
  }

  void Add(const LayerStep& step) { whole_ = whole_ + step; }
  void Recompute(const LayerStep& step) { recomputed_ = recomputed_ + step.forward; }

  // The backward pass has twice the forward pass's kernels.
  ModelBlock Finish(double launches) {
    const double recomputed_share =
        static_cast<double>(recomputed_.size()) / static_cast<double>(whole_.forward.size());
    block_.forward = {whole_.forward, launches};
    block_.backward = {recomputed_ + whole_.backward, launches * (2 + recomputed_share)};
    return block_;
  }

  bool IsKept(Activation activation) const {
    const auto has = [&](const std::vector<Activation>& list) {
      return std::ranges::count(list, activation) > 0;
    };
    if (activation == Activation::kLayerInput || layout_.recompute == podsim::Recompute::kNone)
      return true;
    if (layout_.recompute == podsim::Recompute::kSelective)
      return has(RulesOf(job_.stack).selective);
    return has(job_.saved) || has(job_.offloaded);
  }

  // What is not on the device between the passes is there again during the backward pass.
  void Keep(Activation activation, double bytes) {
    const auto add_to = [&](int64_t& total) {
      total = SaturatingAdd(total, SaturatingRound(bytes));
    };
    const bool is_offloaded = std::ranges::count(job_.offloaded, activation) > 0;
    if (is_offloaded) add_to(block_.offloaded_bytes);
    add_to(IsKept(activation) && !is_offloaded ? block_.kept_bytes : block_.working_bytes);
  }

  void AddKept(Activation activation, double bytes, const LayerStep& step) {
    Add(step);
    const bool is_fused =
        RulesOf(job_.stack).is_compiled && activation != Activation::kOutProjection;
    if (IsKept(activation) || !is_fused) Keep(activation, bytes);
    if (!IsKept(activation)) Recompute(step);
  }

  BlockKernel Elementwise(double bytes) const {
    return {part_,
            {.bytes = SaturatingRound(bytes), .shape = KernelShape::Elementwise(precision_)}};
  }

  // Its gradient reads the inputs and the result's gradient, and writes the inputs' gradients.
  LayerStep Pointwise(double bytes) const {
    constexpr double kBackwardTraffic = 1.5;
    return {{Elementwise(bytes)}, {Elementwise(kBackwardTraffic * bytes)}};
  }

  // A kernel too large to count takes longer than the clock can run, which refuses the step.
  BlockKernel Kernel(const KernelSpec& spec) const {
    return {part_, CostOf(spec).value_or(KernelCost{.bytes = kSaturated})};
  }

  BlockKernel InputGradient(KernelSpec product) const {
    std::swap(product.n, product.k);
    return Kernel(product);
  }

  BlockKernel WeightGradient(KernelSpec product) const {
    std::swap(product.m, product.k);
    return Kernel(product);
  }

  LayerStep Product(const KernelSpec& product) const {
    return {{Kernel(product)}, {InputGradient(product), WeightGradient(product)}};
  }

  BlockOps Collective(ParallelAxis axis, CollectiveOp op, double bytes) const {
    if (GroupSizeOf(axis, layout_) == 1) return {};
    return {BlockCollective{axis, op, SaturatingRound(bytes)}};
  }

  BlockOps Gather(double bytes) const {
    if (!layout_.sequence_parallel) return {};
    return Collective(ParallelAxis::kTensor, CollectiveOp::kAllGather, bytes);
  }

  BlockOps Reduce(double bytes) const {
    const CollectiveOp op =
        layout_.sequence_parallel ? CollectiveOp::kReduceScatter : CollectiveOp::kAllReduce;
    return Collective(ParallelAxis::kTensor, op, bytes);
  }

  // `collective` has one op or none.
  static BlockOps Beside(BlockOps collective, const BlockKernel& kernel, bool overlaps) {
    if (collective.empty() || !overlaps) return collective + BlockOps{kernel};
    std::get<BlockCollective>(collective[0]).beside = kernel;
    return collective;
  }

  // Only its own part of the input is kept, so the weights' gradient needs it gathered again.
  LayerStep ColumnProduct(const KernelSpec& product, double input_bytes) const {
    const bool overlaps = layout_.tp_overlap;
    const bool regathers_early = overlaps || job_.stack == TrainingStack::kMegatron;
    return {Beside(Gather(input_bytes), Kernel(product), overlaps),
            Beside(Gather(input_bytes), InputGradient(product), regathers_early) +
                Beside(Reduce(input_bytes), WeightGradient(product), overlaps)};
  }

  LayerStep RowProduct(const KernelSpec& product, double output_bytes) const {
    const BlockOps forward = layout_.tp_overlap
                                 ? Beside(Reduce(output_bytes), Kernel(product), true)
                                 : BlockOps{Kernel(product)} + Reduce(output_bytes);
    return {forward, Beside(Gather(output_bytes), InputGradient(product), layout_.tp_overlap) +
                         BlockOps{WeightGradient(product)}};
  }

  // One product makes several activations, each of some of its columns.
  void AddColumnProduct(KernelSpec product, double input_bytes,
                        const std::vector<std::pair<Activation, int64_t>>& parts) {
    int64_t recomputed_columns = 0;
    for (const auto& [activation, columns] : parts) {
      product.n += columns;
      Keep(activation, Bytes(product.batch * product.m, columns));
      if (!IsKept(activation)) recomputed_columns += columns;
    }
    Add(ColumnProduct(product, input_bytes));
    product.n = recomputed_columns;
    if (recomputed_columns > 0) Recompute(ColumnProduct(product, input_bytes));
  }

  // Context parallelism gives each rank an equal share of the unmasked scores, and the keys and
  // values of the others. Megatron passes those round a ring while it computes.
  LayerStep WithContextTraffic(const BlockKernel& forward, const BlockKernel& backward) const {
    const double bytes = 2 * Bytes(tokens_ * layout_.cp, Split(model_.kv_heads) * model_.head_dim);
    const BlockOps gather = Collective(ParallelAxis::kContext, CollectiveOp::kAllGather, bytes);
    const BlockOps scatter =
        Collective(ParallelAxis::kContext, CollectiveOp::kReduceScatter, bytes);
    if (job_.stack != TrainingStack::kMegatron)
      return {gather + BlockOps{forward}, gather + BlockOps{backward} + scatter};
    // The gradients of the keys and values go round with them.
    const BlockOps both = Collective(ParallelAxis::kContext, CollectiveOp::kAllGather, 2 * bytes);
    return {Beside(gather, forward, true), Beside(both, backward, true)};
  }

  LayerStep FusedAttention() const {
    const auto kernel = [&](bool is_backward) {
      BlockKernel whole = Kernel({.op = KernelOp::kAttention,
                                  .precision = precision_,
                                  .batch = layout_.micro_batch,
                                  .seq = job_.seq,
                                  .heads = Split(model_.heads),
                                  .kv_heads = Split(model_.kv_heads),
                                  .head_dim = model_.head_dim,
                                  .backward = is_backward});
      whole.cost.flops *= WindowedShare(job_) / layout_.cp;
      whole.cost.bytes /= layout_.cp;
      return whole;
    };
    return WithContextTraffic(kernel(false), kernel(true));
  }

  double ScoresBytes() const { return Bytes(tokens_, Split(model_.heads) * job_.seq); }

  // Every score is computed and stored, masked or not. Softmax and dropout each pass over them.
  LayerStep PlainAttention() const {
    const KernelSpec scores{.precision = precision_,
                            .batch = layout_.micro_batch * Split(model_.heads),
                            .m = job_.seq / layout_.cp,
                            .n = job_.seq,
                            .k = model_.head_dim};
    const LayerStep first = WithContextTraffic(Kernel(scores), InputGradient(scores)) +
                            LayerStep{{}, {WeightGradient(scores)}};
    KernelSpec weighted_sum = scores;
    std::swap(weighted_sum.n, weighted_sum.k);
    return first + Pointwise(2 * ScoresBytes()) + Pointwise(2 * ScoresBytes()) +
           Product(weighted_sum);
  }

  static LayerStep AsAttention(LayerStep step) {
    for (BlockOps* ops : {&step.forward, &step.backward}) {
      for (auto& op : *ops) {
        if (auto* kernel = std::get_if<BlockKernel>(&op)) kernel->is_attention = true;
        auto* collective = std::get_if<BlockCollective>(&op);
        if (collective != nullptr && collective->beside) collective->beside->is_attention = true;
      }
    }
    return step;
  }

  void AddAttention() {
    part_ = "attention";
    const int64_t query_width = Split(model_.heads) * model_.head_dim;
    const int64_t key_width = Split(model_.kv_heads) * model_.head_dim;
    block_.dense_parameters = SaturatingMultiply(2 * (query_width + key_width), model_.hidden);
    AddKept(Activation::kNorms, own_state_bytes_, Pointwise(2 * own_state_bytes_));
    AddColumnProduct({.precision = job_.precision, .m = tokens_, .k = model_.hidden}, state_bytes_,
                     {{Activation::kQuery, query_width},
                      {Activation::kKey, key_width},
                      {Activation::kValue, key_width}});

    // Rotary embeddings, and the change of layout.
    const LayerStep rotation = Pointwise(2 * Bytes(tokens_, query_width + key_width));
    const LayerStep attention =
        rotation + AsAttention(job_.flash_attention ? FusedAttention() : PlainAttention());
    Add(attention);
    Keep(Activation::kContext, Bytes(tokens_, query_width));
    // A fused kernel keeps one f32 sum for each query. Otherwise there are the softmax's result,
    // dropout's result, and its mask of one byte a score.
    const double sums_bytes = Bytes(tokens_, Split(model_.heads)) / value_bytes_ * sizeof(float);
    Keep(Activation::kScores,
         job_.flash_attention ? sums_bytes : ScoresBytes() * (2 + (1.0 / value_bytes_)));
    // PyTorch and MaxText keep a fused kernel's sums along with its result.
    const bool are_scores_apart = !job_.flash_attention || job_.stack == TrainingStack::kMegatron;
    const bool lacks_scores = are_scores_apart && !IsKept(Activation::kScores);
    if (!IsKept(Activation::kContext) || lacks_scores) Recompute(attention);

    const KernelSpec out{
        .precision = job_.precision, .m = tokens_, .n = model_.hidden, .k = query_width};
    AddKept(Activation::kOutProjection, own_state_bytes_,
            RowProduct(out, state_bytes_) + Residual());
  }

  LayerStep Residual() const {
    return {{Elementwise(3 * own_state_bytes_)}, {Elementwise(3 * own_state_bytes_)}};
  }

  // Returns its parameters.
  int64_t AddMlp(const Mlp& mlp, const LayerStep& after) {
    const int64_t width = Split(mlp.width);
    const double state_bytes = Bytes(mlp.count * mlp.tokens, model_.hidden);
    const double inner_bytes = Bytes(mlp.count * mlp.tokens, width);
    const KernelSpec in{
        .precision = job_.precision, .batch = mlp.count, .m = mlp.tokens, .k = model_.hidden};
    AddColumnProduct(
        in, state_bytes,
        {{Activation::kMlpGate, width}, {Activation::kMlpUp, model_.gated_mlp ? width : 0}});
    AddKept(Activation::kMlpActivation, inner_bytes, Pointwise(MlpMatrices(model_) * inner_bytes));
    // The gradients of the widest activations. A compiler writes one over an array that has died.
    const double gradient_bytes = (RulesOf(job_.stack).is_compiled ? 1 : 2) * inner_bytes;
    block_.working_bytes = SaturatingAdd(block_.working_bytes, SaturatingRound(gradient_bytes));

    const KernelSpec out{.precision = job_.precision,
                         .batch = mlp.count,
                         .m = mlp.tokens,
                         .n = model_.hidden,
                         .k = width};
    const LayerStep last = RowProduct(out, state_bytes) + after;
    Add(last);
    const bool recomputes_all = layout_.recompute == podsim::Recompute::kFull &&
                                !RulesOf(job_.stack).stops_recomputing_early;
    if (recomputes_all) Recompute(last);
    return podsim::Product(
        std::array<int64_t, 4>{mlp.count, MlpMatrices(model_), model_.hidden, width});
  }

  // The router is taken to give every expert the same number of tokens.
  void AddExperts() {
    part_ = "experts";
    const double routed_bytes = own_state_bytes_ * model_.experts_per_token;
    const BlockOps all_to_all =
        Collective(ParallelAxis::kExpert, CollectiveOp::kAllToAll, routed_bytes);
    const LayerStep exchange{all_to_all, all_to_all};
    const LayerStep permute = Pointwise(own_state_bytes_ + routed_bytes);
    const LayerStep router =
        Product({.precision = precision_, .m = tokens_, .n = model_.experts, .k = model_.hidden});
    block_.dense_parameters =
        SaturatingAdd(block_.dense_parameters, int64_t{model_.experts} * model_.hidden);
    AddKept(Activation::kNorms, routed_bytes, router + permute + exchange);

    const int64_t local_experts = model_.experts / layout_.ep;
    const int64_t routed_tokens = SaturatingMultiply(tokens_, model_.experts_per_token);
    const Mlp experts{local_experts, CeilDivide(routed_tokens, local_experts), model_.ffn};
    block_.expert_parameters = AddMlp(experts, exchange + permute + Residual());
  }

  void AddMlps() {
    part_ = "mlp";
    AddKept(Activation::kNorms, own_state_bytes_, Pointwise(2 * own_state_bytes_));
    const int dense_width = model_.experts > 0 ? model_.shared_ffn : model_.ffn;
    if (dense_width > 0)
      block_.dense_parameters =
          SaturatingAdd(block_.dense_parameters, AddMlp({1, tokens_, dense_width}, Residual()));
    if (model_.experts > 0) AddExperts();
  }

  const TrainingJob& job_;
  const Transformer& model_;
  const TrainingLayout& layout_;
  const int value_bytes_;
  // Of all but the products with a layer's weights.
  const Precision precision_;
  const int64_t tokens_;
  // Of the tokens' states: all that the device's products see, and those that it holds between
  // them.
  const double state_bytes_;
  const double own_state_bytes_;

  ModelBlock block_;
  std::string_view part_;
  LayerStep whole_;
  BlockOps recomputed_;
};

}  // namespace

const BlockKernel* KernelOf(const std::variant<BlockKernel, BlockCollective>& op) {
  const auto* collective = std::get_if<BlockCollective>(&op);
  if (collective == nullptr) return &std::get<BlockKernel>(op);
  return collective->beside ? &*collective->beside : nullptr;
}

ModelBlocks BlocksOf(const TrainingJob& job, const TrainingLayout& layout) {
  BlockWriter writer(job, layout);
  return {writer.Embedding(), writer.Layer(), writer.Output(), writer.boundary_bytes()};
}

int BytesPerValue(const TrainingJob& job) {
  const bool is_narrow = job.precision == Precision::kBf16 || job.precision == Precision::kF16 ||
                         job.precision == Precision::kF8;
  return is_narrow ? 2 : 4;
}

int64_t CountParameters(const Transformer& model) {
  const double layer = DenseLayerParameters(model) + (model.experts * ParametersOfAnExpert(model));
  const double tables = (model.tied_embeddings ? 1.0 : 2.0) * model.vocab * model.hidden;
  return SaturatingRound((model.layers * layer) + tables);
}

double ModelFlops(const TrainingJob& job) {
  // A multiplication and an addition, forward and for each of two gradients.
  constexpr double kFlopsPerTerm = 6;
  const Transformer& model = job.model;
  const double weights =
      DenseLayerParameters(model) + (model.experts_per_token * ParametersOfAnExpert(model));
  // Two products, each over half the sequence on average.
  const double attention = WindowedShare(job) * job.seq * model.heads * model.head_dim;
  const double terms =
      (model.layers * (weights + attention)) + (static_cast<double>(model.vocab) * model.hidden);
  return kFlopsPerTerm * terms * job.seq * job.global_batch;
}

}  // namespace podsim
