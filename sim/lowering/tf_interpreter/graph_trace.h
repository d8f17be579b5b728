// What one run of a graph does, with its calls, branches and loops worked out: a list of ops, each
// after those that it depends on. Devices are indices.

#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"

#include "podsim/sim/kernels/cost.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/runtime/collective_spec.h"
#include "podsim/sim/sharding/sharding.h"

namespace podsim {

using Numbers = absl::InlinedVector<int, 2>;

// An optional KernelCost without its signature, in less than half the bytes. A trace has millions.
class TraceCost {
 public:
  TraceCost() = default;
  explicit TraceCost(const std::optional<KernelCost>& cost);

  bool is_kernel() const { return form_ != Form::kNoKernel; }
  KernelCost Unpack() const;

 private:
  // A kernel whose time is given needs no shape, so the two share their room.
  enum class Form : uint8_t { kNoKernel, kPlain, kTimed, kShaped };

  double flops_ = 0;
  int64_t bytes_ = 0;
  // The shape's m, n and k, or the bytes of the time.
  std::array<int32_t, 3> words_{};
  Form form_ = Form::kNoKernel;
  KernelFamily family_{};
  Precision precision_{};
  bool is_causal_ : 1 = false;
  bool skips_launch_ : 1 = false;
};
static_assert(sizeof(TraceCost) == 32);

struct TraceOp {
  enum class Kind : uint8_t { kCompute, kTransfer, kCollective };

  Kind kind = Kind::kCompute;
  // Of a transfer, the sender. A collective has those of its tensors.
  int device = 0;
  std::string name;
  // The ops that the graph puts before it.
  Numbers after;
  // The earlier accesses to its variables, which only this run puts before it.
  Numbers follows;
  // Tensors. A collective has one of each for each member.
  Numbers inputs;
  Numbers outputs;
  TraceCost cost;
  // Null unless an output has values.
  ValueFunction apply;
  std::shared_ptr<const CollectiveSpec> spec;
  // Of a node's kernel: TensorFlow's name for the op.
  std::string_view type;
};

struct TraceTensor {
  Tensor type;
  int device = 0;
  // The first tensor in the same memory.
  int buffer = 0;
  bool has_values = false;
};

// All or a part of an array, on one device.
struct Piece {
  int tensor = 0;
  // The op that makes it, or -1 for the value of a variable.
  int op = -1;
  Tensor data;
  // Unset is the whole.
  std::optional<Tile> tile;
};

// Why values that could have been known are not.
struct MissingValues {
  std::string node;
  std::string op;
  std::string why;
};

struct TensorList;

// What flows along an edge.
struct GraphValue {
  bool is_variable() const { return variable >= 0; }
  // Of a tensor that has pieces.
  Tensor Type() const {
    return Blank(pieces[0].data.dtype(), pieces[0].tile ? shape : pieces[0].data.shape());
  }

  // Empty for a control edge, a variable, a list, and a tensor whose shape is not known.
  absl::InlinedVector<Piece, 1> pieces;
  // Where the pieces have tiles.
  Shape shape;
  // Ops that a consumer must follow, besides those of the pieces.
  Numbers after;
  int variable = -1;
  // Into the trace's missing_values, or -1.
  int why_missing = -1;
  // It is on a branch that was not taken.
  bool is_dead = false;
  // Of a variant that is a list or an optional.
  std::shared_ptr<const TensorList> list;
};
using GraphValues = std::vector<GraphValue>;

// Who records an op.
struct Step {
  std::string name;
  int device = 0;
  Numbers after;
  Numbers follows;
};

class GraphTrace {
 public:
  explicit GraphTrace(int64_t most_ops) : most_ops_(most_ops) {}

  int DeviceOf(const Piece& piece) const { return tensors[piece.tensor].device; }
  // Refuses once there are too many ops. One node adds few, so it is enough to ask after each.
  absl::Status CheckLimit() const;

  int Add(TraceOp op);
  // An op that only orders others.
  int Mark(const Step& step);
  int AddTensor(const Tensor& data, int device);
  // `results` are what `apply` gives for the inputs, which are on the step's device. Without a cost
  // no kernel runs, and a first result of the first input's size shares its memory.
  std::vector<Piece> Compute(const Step& step, const std::vector<Piece>& inputs,
                             const Tensors& results, const ValueFunction& apply,
                             const std::optional<KernelCost>& cost);
  Piece Source(const Step& step, const Tensor& data);
  // A box of the value, or all of it, on the device. It is cut, sent and joined as need be.
  absl::StatusOr<Piece> Fetch(const GraphValue& value, int device,
                              const std::optional<Tile>& box = std::nullopt);
  // `inputs` are by member, and each is on its member's device.
  absl::StatusOr<std::vector<Piece>> Collective(const std::vector<Step>& members,
                                                const std::vector<Piece>& inputs,
                                                const CollectiveSpec& spec);

  // A deque, because a vector's doubling would hold a million ops twice.
  std::deque<TraceOp> ops;
  std::deque<TraceTensor> tensors;
  std::vector<MissingValues> missing_values;
  // The tensors whose shapes are not known, and the node and op that made the first.
  int64_t unknown_shapes = 0;
  std::string first_unknown_shape;

 private:
  Piece Send(const Piece& piece, const Numbers& after, int device);
  absl::StatusOr<Piece> FetchTiles(const GraphValue& value, int device, const Tile& whole,
                                   const Tile& wanted);
  absl::StatusOr<Piece> Cut(const Piece& piece, const Tile& own, const Tile& part);

  int64_t most_ops_;
  // By tensor, the last op that it must follow, and receiver: the tensor and op of the copy.
  absl::flat_hash_map<std::array<int, 3>, std::pair<int, int>> copies_;
};

// Of an element-wise kernel: the bytes of the tensors, and one operation for each element of the
// results unless `flops` says.
KernelCost CostOfOp(const Tensors& inputs, const Tensors& results,
                    std::optional<double> flops = std::nullopt);
// Every op that a consumer of the value must follow.
Numbers OpsOf(const GraphValue& value);
// Refuses a tensor of another shape, in the words of the kernels.
absl::Status CheckShape(const Tensor& tensor, const Shape& shape);

// A kernel that joins pieces that cover a shape. Shape-only if any of them is.
Tensor Assemble(const Shape& shape, const std::vector<Tile>& tiles, const Tensors& parts);

}  // namespace podsim
