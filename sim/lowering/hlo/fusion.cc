// Fusion goes back from a region's results, so all of an op's readers have their kernels when it is
// reached. A light op joins its one reader, and joins each of several if computing it again is no
// dearer than reading it. A product joins its one reader, unless that has a product already. Any
// other op ends a kernel of its own, and its result is stored.

#include "podsim/sim/lowering/hlo/fusion.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <optional>
#include <ranges>
#include <set>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

#include "podsim/sim/lowering/hlo/op_kinds.h"

namespace podsim {
namespace {

bool OnlyComputes(const FlowNode& node) {
  if (!node.is_op_or_fusion() || node.given_cost || node.handle != 0) return false;
  if (node.host_transfer || !node.in_place.empty()) return false;
  return std::ranges::all_of(OpsOf(node), [](const FlowNode& op) {
    return op.kind == FlowNode::Kind::kOp && !op.exchange && !op.runs_on_host &&
           !op.primitive.is_uncosted;
  });
}

bool IsProductOp(const FlowNode& op) { return IsOneOf(op, {"dot", "convolution"}); }

class Fuser {
 public:
  Fuser(const Dataflow& flow, FlowRegion& region, bool fuses_into_products)
      : flow_(flow),
        region_(region),
        nodes_(std::exchange(region.nodes, {})),
        kernels_(nodes_.size()),
        fuses_into_products_(fuses_into_products) {}

  void Run() && {
    for (const FlowNode& node : nodes_) NoteSource(node);
    for (const int result : region_.results) uses_[result].intake = Intake::kNothing;
    for (int position = static_cast<int>(nodes_.size()) - 1; position >= 0; --position)
      Place(position);
    for (const Kernel& kernel : kernels_) {
      if (!kernel.ops.empty()) region_.nodes.push_back(NodeOf(kernel));
    }
  }

 private:
  // An op is computed again in at most this many kernels.
  static constexpr size_t kMostCopies = 8;
  // The source of an array that is made from nothing, or from much smaller ones.
  static constexpr int kNoSource = -1;

  // What a reader can take in of the ops that make its operand, from the most to the least.
  enum class Intake : uint8_t {
    kAnything,
    // A TPU's product: also element-wise ops on one array.
    kOneSource,
    // A library's product.
    kLayouts,
    // The array that an update writes into.
    kCasts,
    kNothing,
  };

  struct Uses {
    // The kernels that read the array, each by the position of its last op.
    std::set<int> kernels;
    Intake intake = Intake::kAnything;
  };

  struct Kernel {
    // Positions, the last first.
    std::vector<int> ops;
    bool has_product = false;
    bool has_only_relayouts = true;
  };

  int BitsOf(int value) const { return flow_.values[value].stored().element_bits; }
  int64_t Count(int value) const { return flow_.type(value).element_count(); }

  // It costs next to nothing within a kernel that reads it.
  bool IsLight(const FlowNode& op) const {
    if (op.kind != FlowNode::Kind::kOp || op.outputs.size() != 1 || !OnlyComputes(op)) return false;
    if (op.opcode == "constant") return Count(op.outputs[0]) == 1;
    // One that keeps the layout was put in to keep its operand from being overwritten.
    if (op.opcode == "copy")
      return flow_.type(op.inputs[0]).MemoryOrder() != flow_.type(op.outputs[0]).MemoryOrder();
    return op.opcode == "iota" || IsElementByElement(op) || (OnlyMoves(op) && !IsUpdate(op));
  }

  bool CanEndKernel(const FlowNode& op) const {
    if (op.kind != FlowNode::Kind::kOp || !OnlyComputes(op)) return false;
    return IsLight(op) || IsProductOp(op) || IsUpdate(op) ||
           IsOneOf(op, {"copy", "reduce", "reduce-window"});
  }

  // The one full-size array that a value follows from by light ops. It is the value itself if there
  // are several.
  int SourceOf(int value) const {
    const auto source = sources_.find(value);
    return source == sources_.end() ? value : source->second;
  }

  void NoteSource(const FlowNode& op) {
    if (!IsLight(op) || op.opcode == "gather") return;
    const int output = op.outputs[0];
    int source = kNoSource;
    for (const int input : op.inputs) {
      const bool is_small = Count(input) < Count(output) && op.opcode == "broadcast";
      const bool is_index = IsSlice(op) && input != op.inputs[0];
      const int own = is_small || is_index ? kNoSource : SourceOf(input);
      if (own == kNoSource || own == source) continue;
      source = source == kNoSource ? own : output;
    }
    sources_[output] = source;
  }

  // Computing it again reads no more than reading it would.
  bool IsWorthRepeating(int value) const {
    const int source = SourceOf(value);
    return source == kNoSource || (source != value && BitsOf(source) <= BitsOf(value));
  }

  bool IsTakenIn(const FlowNode& op, Intake intake) const {
    const int source = SourceOf(op.outputs[0]);
    switch (intake) {
      case Intake::kAnything:
        return true;
      case Intake::kOneSource:
        return source != op.outputs[0];
      case Intake::kLayouts:
        return IsRelayout(op) || IsSlice(op) || source == kNoSource;
      case Intake::kCasts:
        return IsCast(op);
      case Intake::kNothing:
        break;
    }
    return false;
  }

  bool TakesElementwiseOps(const FlowNode& product) const {
    const std::optional<KernelShape>& shape = product.primitive.shape;
    // One without a shape has a vector for an operand, and is a plain loop.
    return !shape || (fuses_into_products_ && shape->family == KernelFamily::kProduct);
  }

  bool JoinsReaders(const FlowNode& op, const Uses& uses) const {
    if (uses.intake == Intake::kNothing || !CanEndKernel(op)) return false;
    const int output = op.outputs[0];
    if (IsLight(op)) {
      if (!IsTakenIn(op, uses.intake)) return false;
      const bool expands =
          op.inputs.empty() || (op.opcode == "broadcast" && Count(op.inputs[0]) < Count(output));
      return uses.kernels.size() <= 1 || expands ||
             (uses.kernels.size() <= kMostCopies && IsWorthRepeating(output));
    }
    if (uses.kernels.size() != 1) return false;
    const Kernel& reader = kernels_[*uses.kernels.begin()];
    if (IsUpdate(op)) return reader.has_only_relayouts;
    if (!IsProductOp(op) || reader.has_product || uses.intake != Intake::kAnything) return false;
    return reader.has_only_relayouts || TakesElementwiseOps(op);
  }

  Intake IntakeOf(const FlowNode& op, size_t operand, Intake of_readers) const {
    if (!CanEndKernel(op)) return Intake::kNothing;
    if (IsUpdate(op) && operand == 0) return Intake::kCasts;
    if (IsProductOp(op)) return TakesElementwiseOps(op) ? Intake::kOneSource : Intake::kLayouts;
    return of_readers;
  }

  void Place(int position) {
    const FlowNode& op = nodes_[position];
    Uses uses{.intake = Intake::kNothing};
    if (op.outputs.size() == 1) uses = uses_[op.outputs[0]];
    if (!JoinsReaders(op, uses)) uses = {.kernels = {position}};
    for (const int last : uses.kernels) {
      Kernel& kernel = kernels_[last];
      kernel.ops.push_back(position);
      kernel.has_product |= IsProductOp(op);
      kernel.has_only_relayouts &= IsRelayout(op);
    }
    // No kernel is left for a light op that nothing reads.
    if (uses.kernels.empty()) return;
    for (size_t operand = 0; operand < op.inputs.size(); ++operand) {
      Uses& own = uses_[op.inputs[operand]];
      own.kernels.insert(uses.kernels.begin(), uses.kernels.end());
      own.intake = std::max(own.intake, IntakeOf(op, operand, uses.intake));
    }
  }

  FlowNode NodeOf(const Kernel& kernel) {
    FlowNode& last = nodes_[kernel.ops[0]];
    if (kernel.ops.size() == 1) return std::move(last);
    // It is named after the instruction that gives its result in the text.
    FlowNode fusion{.kind = FlowNode::Kind::kFusion,
                    .hlo = flow_.values[last.outputs[0]].origin,
                    .opcode = "fusion",
                    .outputs = last.outputs};
    FlowRegion& body = fusion.regions.emplace_back();
    body.results = last.outputs;
    absl::flat_hash_set<int> known;
    for (const int position : std::views::reverse(kernel.ops)) {
      const FlowNode& op = body.nodes.emplace_back(nodes_[position]);
      for (const int input : op.inputs) {
        if (known.insert(input).second) fusion.inputs.push_back(input);
      }
      known.insert(op.outputs.begin(), op.outputs.end());
    }
    return fusion;
  }

  const Dataflow& flow_;
  FlowRegion& region_;
  std::vector<FlowNode> nodes_;
  // By the position of the last op. The others are empty.
  std::vector<Kernel> kernels_;
  bool fuses_into_products_;
  // By value.
  absl::flat_hash_map<int, int> sources_;
  absl::flat_hash_map<int, Uses> uses_;
};

}  // namespace

void Unfuse(Dataflow& flow) {
  ForEachRegion(flow.main, [](FlowRegion& region) {
    for (FlowNode& node : std::exchange(region.nodes, {})) {
      if (node.kind == FlowNode::Kind::kFusion && OnlyComputes(node)) {
        std::ranges::move(node.regions[0].nodes, std::back_inserter(region.nodes));
      } else {
        region.nodes.push_back(std::move(node));
      }
    }
  });
}

void Fuse(Dataflow& flow, bool fuses_into_products) {
  ForEachRegion(flow.main,
                [&](FlowRegion& region) { Fuser(flow, region, fuses_into_products).Run(); });
}

}  // namespace podsim
