// Attention is an exponential that comes from one product, whose rows are summed, and that goes
// into a second product along those rows. Its *scores* are all the arrays that follow from the
// first product element by element, up to a sum or another product. Any further product whose
// result is combined with them starts the backward pass, and what follows from that is scores too.

#include "podsim/sim/lowering/hlo/plain_attention.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/lowering/hlo/emit.h"
#include "podsim/sim/lowering/hlo/node_reader.h"
#include "podsim/sim/lowering/hlo/op_kinds.h"
#include "podsim/sim/lowering/hlo/products.h"
#include "podsim/sim/lowering/hlo/value_graph.h"

namespace podsim {
namespace {

struct PlainAttention {
  const FlowNode* exponential = nullptr;
  // The product of the queries and the keys.
  const FlowNode* first_product = nullptr;
  int64_t score_count = 0;
  int64_t keys = 0;
  // The arrays of scores, of probabilities and of their gradients.
  std::set<int> scores;
  // The results of the products that start a backward pass.
  std::set<int> gradients;
  // Dropout's masks, which a fused kernel draws as it goes.
  std::set<int> random_masks;
  // The masks' edges, by their offset from the main diagonal.
  std::set<int64_t> diagonals;
};

bool WorksOnEachScore(const FlowNode& op) { return IsRelayout(op) || IsElementByElement(op); }

// The CPU sums long rows in stages, and a scan stacks each layer's scores for its gradient.
bool HandsOnScores(const FlowNode& op) {
  return WorksOnEachScore(op) || IsSlice(op) ||
         IsOneOf(op, {"reduce-window", "dynamic-update-slice"});
}

class AttentionFinder {
 public:
  explicit AttentionFinder(const Dataflow& flow) : flow_(flow), graph_(flow) {}

  std::optional<PlainAttention> Around(const FlowNode& exponential) const {
    PlainAttention found{.exponential = &exponential, .score_count = Count(exponential.outputs[0])};
    found.keys = SummedLength(exponential);
    if (found.keys < 2 || !WeighsValues(exponential, found.keys)) return std::nullopt;
    const std::vector<int> logits = graph_.Upstream(exponential.inputs[0], WorksOnEachScore);
    const auto product = std::ranges::find_if(
        logits, [&](int value) { return IsScoreProduct(value, found.score_count); });
    if (product == logits.end()) return std::nullopt;
    found.first_product = graph_.maker(*product);
    if (!AddScores(*product, found)) return std::nullopt;
    const std::set<int> forward(logits.begin(), logits.end());
    for (const int operand : OtherOperands(found.scores, found)) {
      for (const int value : graph_.Upstream(operand, WorksOnEachScore)) {
        if (!forward.contains(value) && IsScoreProduct(value, found.score_count))
          found.gradients.insert(value);
      }
    }
    for (const int gradient : found.gradients) {
      if (!AddScores(gradient, found)) return std::nullopt;
    }
    for (const int mask : OtherOperands(forward, found)) AddDiagonals(mask, found);
    AddEmptyStacks(found);
    AddRandomMasks(found);
    return found;
  }

 private:
  int64_t Count(int value) const { return flow_.type(value).element_count(); }

  // That of the rows that the softmax sums, or 0.
  int64_t SummedLength(const FlowNode& exponential) const {
    const auto leads_to_sum = [](const FlowNode& op) {
      return IsRelayout(op) || op.opcode == "reduce-window";
    };
    for (const int value : graph_.Downstream(exponential.outputs[0], leads_to_sum)) {
      for (const FlowNode* user : graph_.users(value)) {
        if (user->opcode == "reduce" && Count(user->outputs[0]) > 0)
          return Count(exponential.outputs[0]) / Count(user->outputs[0]);
      }
    }
    return 0;
  }

  // The probabilities go into a product that sums over the keys. They may be scaled or dropped on
  // the way. Nothing is added to them, as the labels are in the gradient of a cross-entropy.
  bool WeighsValues(const FlowNode& exponential, int64_t keys) const {
    const auto scales = [](const FlowNode& op) {
      return IsRelayout(op) || IsOneOf(op, {"multiply", "divide", "select"});
    };
    for (const int value : graph_.Downstream(exponential.outputs[0], scales)) {
      for (const FlowNode* user : graph_.users(value)) {
        if (user->opcode == "dot" && user->primitive.shape && user->primitive.shape->k == keys)
          return true;
      }
    }
    return false;
  }

  // Scores that are smaller than the queries or the keys decide neither time nor memory.
  bool IsScoreProduct(int value, int64_t score_count) const {
    if (!graph_.IsMadeBy(value, "dot") || Count(value) != score_count) return false;
    return std::ranges::all_of(graph_.maker(value)->inputs,
                               [&](int operand) { return Count(operand) <= score_count; });
  }

  // Adds all that follows from a product. False if any of it is needed outside a fused kernel.
  bool AddScores(int product, PlainAttention& found) const {
    const std::vector<int> scores = graph_.Downstream(product, HandsOnScores);
    const auto is_fusible = [](const FlowNode* user) {
      return HandsOnScores(*user) || IsOneOf(*user, {"dot", "reduce"});
    };
    for (const int value : scores) {
      if (graph_.is_result(value) || !std::ranges::all_of(graph_.users(value), is_fusible))
        return false;
    }
    found.scores.insert(scores.begin(), scores.end());
    return !scores.empty();
  }

  // What is combined with the scores, in making those of them that are among `values`.
  std::set<int> OtherOperands(const std::set<int>& values, const PlainAttention& found) const {
    std::set<int> operands;
    for (const int value : values) {
      const FlowNode* op = graph_.maker(value);
      if (op == nullptr || !found.scores.contains(value) || !WorksOnEachScore(*op)) continue;
      for (const int input : op->inputs) {
        if (!found.scores.contains(input)) operands.insert(input);
      }
    }
    return operands;
  }

  // The zeros that a scan starts its stack of scores from.
  void AddEmptyStacks(PlainAttention& found) const {
    for (const int stack : std::set(found.scores)) {
      for (const int first : graph_.carried_from(stack)) {
        if (!graph_.IsMadeBy(graph_.Origin(first, IsRelayout), "broadcast")) continue;
        for (const int value : graph_.Upstream(first, IsRelayout)) found.scores.insert(value);
      }
    }
  }

  void AddRandomMasks(PlainAttention& found) const {
    const auto is_random = [&](int value) { return flow_.values[value].is_unstored; };
    for (const int operand : OtherOperands(found.scores, found)) {
      const std::vector<int> sources = graph_.Upstream(operand, WorksOnEachScore);
      if (std::ranges::none_of(sources, is_random)) continue;
      for (const int value : sources) {
        const bool is_made_here = graph_.maker(value) != nullptr && !graph_.is_result(value);
        if (is_made_here && Count(value) == found.score_count) found.random_masks.insert(value);
      }
    }
  }

  // The number that fills the array, if it is a constant's. A pred is 0 or 1.
  std::optional<double> FillOf(int value) const {
    const auto spreads = [](const FlowNode& op) {
      return IsRelayout(op) || op.opcode == "broadcast";
    };
    const FlowNode* constant = graph_.maker(graph_.Origin(value, spreads));
    if (constant == nullptr || constant->opcode != "constant") return std::nullopt;
    const std::string_view literal = constant->hlo->literal;
    if (literal == "true" || literal == "false") return literal == "true" ? 1 : 0;
    double number = 0;
    return absl::SimpleAtod(ToAbsl(literal), &number) ? std::optional(number) : std::nullopt;
  }

  // Whether what the op's operands hide stays hidden. An `or` could show it again, as could a
  // select of `true`, and a select between two weights hides nothing.
  bool KeepsMasking(const FlowNode& op) const {
    // Any less leaves a probability above 0.
    constexpr double kMaskingBias = -1e3;
    if (op.opcode == "compare")
      return FillOf(op.inputs[1]) == 0 && !graph_.IsMadeBy(op.inputs[0], "iota");
    if (op.opcode != "select")
      return IsRelayout(op) || IsOneOf(op, {"broadcast", "and", "not", "multiply", "subtract"});
    const std::optional<double> first = FillOf(op.inputs[1]);
    const std::optional<double> second = FillOf(op.inputs[2]);
    if (first.value_or(0) <= kMaskingBias || second.value_or(0) <= kMaskingBias) return true;
    const bool is_logic = !HoldsFloats(flow_.type(op.outputs[0]));
    return (first == 0 || second == 0) && (is_logic || (first && second));
  }

  // A query's or a key's position, plus a constant.
  struct Position {
    int64_t dimension = 0;
    int64_t offset = 0;
  };

  std::optional<Position> PositionIn(int value, int64_t keys) const {
    const auto maker_behind = [&](int own) {
      return graph_.maker(graph_.Origin(
          own, [](const FlowNode& op) { return IsCast(op) || op.opcode == "broadcast"; }));
    };
    Position position;
    const FlowNode* op = maker_behind(value);
    if (op != nullptr && IsOneOf(*op, {"add", "subtract"})) {
      const FlowNode* constant = maker_behind(op->inputs[1]);
      const std::optional<int64_t> number =
          constant != nullptr ? ParseInt(constant->hlo->literal) : std::nullopt;
      if (!number || *number < -keys || *number > keys) return std::nullopt;
      position.offset = op->opcode == "add" ? *number : -*number;
      op = maker_behind(op->inputs[0]);
    }
    if (op == nullptr || op->opcode != "iota") return std::nullopt;
    position.dimension = NodeReader(flow_, *op).Integer("iota_dimension");
    if (flow_.type(op->outputs[0]).dimensions[position.dimension] != keys) return std::nullopt;
    // A vector of positions gets its dimension from the broadcast.
    if (graph_.IsMadeBy(value, "broadcast")) {
      const Shape along = NodeReader(flow_, *graph_.maker(value)).Integers("dimensions");
      if (along.size() == 1) position.dimension = along[0];
    }
    return position;
  }

  // A mask that compares the positions of the query and the key hides the corner beyond a diagonal.
  void AddDiagonals(int mask, PlainAttention& found) const {
    const auto builds_mask = [&](const FlowNode& op) { return KeepsMasking(op); };
    for (const int value : graph_.Upstream(mask, builds_mask)) {
      if (!graph_.IsMadeBy(value, "compare")) continue;
      const FlowNode& compare = *graph_.maker(value);
      const std::string_view direction = compare.hlo->Find("direction").value_or("");
      const std::optional<Position> left = PositionIn(compare.inputs[0], found.keys);
      const std::optional<Position> right = PositionIn(compare.inputs[1], found.keys);
      if (direction == "EQ" || direction == "NE" || !left || !right ||
          left->dimension == right->dimension)
        continue;
      const int64_t offset = left->dimension < right->dimension ? left->offset - right->offset
                                                                : right->offset - left->offset;
      // Whether the main diagonal itself is masked makes no difference.
      found.diagonals.insert(std::abs(offset) <= 1 ? 0 : offset);
    }
  }

  const Dataflow& flow_;
  ValueGraph graph_;
};

double UnmaskedShareOf(const PlainAttention& attention) {
  std::vector<int64_t> distances;
  for (const int64_t offset : attention.diagonals) distances.push_back(std::abs(offset));
  return UnmaskedShare(attention.keys, distances);
}

// Each product keeps its own node, with its own part of the kernel's arithmetic and traffic. The
// one that starts a pass pays for the launch.
void FuseAttentionProduct(const Dataflow& flow, const PlainAttention& attention,
                          FlowNode& product) {
  Primitive& cost = product.primitive;
  const int64_t head_dim =
      SaturatingRound(cost.flops / 2 / static_cast<double>(attention.score_count));
  const std::vector<int>& operands = attention.first_product->inputs;
  const HloArray& type =
      WiderOf(flow.values[operands[0]].stored(), flow.values[operands[1]].stored());
  const bool is_narrow = type.element_bits < 32 || !cost.shape;
  const Precision precision = is_narrow ? PrecisionOfElements(type) : cost.shape->precision;
  cost.shape = KernelShape::Attention(precision, attention.keys, attention.keys, head_dim,
                                      /*is_causal=*/!attention.diagonals.empty());
  cost.flops *= UnmaskedShareOf(attention);
  cost.skips_launch = !attention.scores.contains(product.outputs[0]);
  // The backward pass computes the scores again, as none were kept.
  if (attention.gradients.contains(product.outputs[0])) {
    cost.flops *= 2;
    cost.model_share /= 2;
  }
}

void CostAttentionOp(const Dataflow& flow, const PlainAttention& attention, Attention mode,
                     FlowNode& op) {
  const bool is_product = op.opcode == "dot";
  if (mode == Attention::kPlain) {
    if (is_product) op.primitive.model_share *= UnmaskedShareOf(attention);
  } else if (is_product) {
    FuseAttentionProduct(flow, attention, op);
  } else {
    // The kernel model counts the softmax with the products.
    op.primitive.flops = 0;
    op.primitive.skips_launch = true;
  }
}

}  // namespace

std::vector<std::string> RecogniseAttention(Dataflow& flow, Attention attention) {
  const AttentionFinder finder(flow);
  std::vector<PlainAttention> all;
  // By each array of scores: a position in `all`.
  absl::flat_hash_map<int, size_t> owners;
  ForEachNode(flow.main, [&](const FlowNode& node) {
    if (node.opcode != "exponential" || node.outputs.size() != 1 ||
        owners.contains(node.outputs[0]))
      return;
    std::optional<PlainAttention> found = finder.Around(node);
    if (!found) return;
    for (const int value : found->scores) owners.emplace(value, all.size());
    all.push_back(*std::move(found));
  });

  ForEachNode(flow.main, [&](FlowNode& op) {
    if (op.kind != FlowNode::Kind::kOp || op.outputs.empty()) return;
    auto owner = owners.find(op.outputs[0]);
    for (const int input : op.inputs) {
      if (owner == owners.end()) owner = owners.find(input);
    }
    if (owner != owners.end()) CostAttentionOp(flow, all[owner->second], attention, op);
  });

  std::vector<std::string> places;
  for (const PlainAttention& found : all) {
    for (const int value : found.scores)
      flow.values[value].is_unstored = attention == Attention::kFused;
    for (const int value : found.random_masks)
      flow.values[value].is_unstored |= attention == Attention::kFused;
    places.push_back(PlaceOf(flow, *found.exponential->hlo));
  }
  return places;
}

}  // namespace podsim
