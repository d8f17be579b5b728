#include "podsim/sim/placement/layout.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <tuple>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/device_name.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/model/graphs/checked_graph.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/model/tensor_literal.h"

namespace podsim {
namespace {

using enum DataFormat;

struct SensitiveOp {
  std::string_view name;
  // The inputs that are images, and whether output 0 is one.
  std::array<int, 2> images;
  bool gives_image = true;
};

const SensitiveOp* FindSensitive(std::string_view op) {
  static constexpr auto kOps = std::to_array<SensitiveOp>({{"Conv2D", {0, 0}},
                                                           {"Conv2DBackpropInput", {2, 2}},
                                                           {"Conv2DBackpropFilter", {0, 2}, false},
                                                           {"FusedBatchNormV2", {0, 0}},
                                                           {"FusedBatchNormV3", {0, 0}},
                                                           {"FusedBatchNormGradV3", {0, 1}},
                                                           {"BiasAdd", {0, 0}},
                                                           {"MaxPool", {0, 0}}});
  const auto* found = std::find_if(kOps.begin(), kOps.end(),
                                   [&](const SensitiveOp& row) { return row.name == op; });
  return found == kOps.end() ? nullptr : found;
}

bool IsElementwise(std::string_view op) {
  constexpr auto kOps = std::to_array<std::string_view>(
      {"Identity", "Cast",         "Relu",    "Relu6",   "LeakyRelu", "Elu",   "Tanh",
       "Sigmoid",  "Neg",          "Abs",     "Square",  "Sqrt",      "Rsqrt", "Exp",
       "Log",      "StopGradient", "Add",     "AddV2",   "AddN",      "Sub",   "Mul",
       "RealDiv",  "Maximum",      "Minimum", "ReluGrad"});
  return std::find(kOps.begin(), kOps.end(), op) != kOps.end();
}

class Assignment {
 public:
  Assignment(const CheckedGraph& checked, const Topology& topology)
      : checked_(checked), graph_(checked.graph()), topology_(topology), shapes_(graph_.size()) {
    for (const DeviceSpec& device : topology.devices()) {
      if (device.type() != "GPU") continue;
      std::string_view capability = device.compute_capability;
      has_gpu_ = true;
      constexpr int kVoltaCapability = 7;
      const int64_t major = ConsumeDigits(capability).value_or(0);
      if (major < kVoltaCapability) has_tensor_cores_ = false;
    }
    for (const int node : checked.order()) shapes_[node] = StaticShape(node);
  }

  absl::StatusOr<DataFormat> Written(int node) const {
    const std::string format = NodeAttrs(graph_, node).Text("data_format").value_or("NHWC");
    if (format == "NHWC" || format == "NCHW") return format == "NHWC" ? kNhwc : kNchw;
    return Refuse(Reason::kUnsupported, checked_.Describe(node), " has the data_format ",
                  Quoted(format), ", and podsim lays out only NHWC and NCHW");
  }

  absl::StatusOr<DataFormat> Best(int node, DataFormat written) const {
    PODSIM_ASSIGN_OR_RETURN(const DeviceName request, topology_.NameOf(graph_.device(node)));
    const NodeAttrs attrs(graph_, node);
    const std::string_view op = graph_.op(node);
    if (!has_gpu_ || request.type.value_or("GPU") != "GPU") return written;
    if (op.starts_with("FusedBatchNormV") && !attrs.Flag("is_training").value_or(true))
      return written;
    if (op == "BiasAdd" || op == "MaxPool") return op == "BiasAdd" ? kNhwc : kNchw;
    const DType dtype = checked_.signature(node).outputs.at(0).dtype;
    if (dtype == DType::kF16 && has_tensor_cores_) return kNhwc;
    if (op != "Conv2D") return kNchw;
    const std::optional<Shape> filter = ShapeOf(graph_.inputs(node)[1]);
    if ((dtype != DType::kF16 && dtype != DType::kF32) || !filter) return written;
    const auto are_ones = [](const Shape& sizes) {
      return std::count(sizes.begin(), sizes.end(), 1) == std::ssize(sizes);
    };
    const bool is_pointwise = filter->size() == 4 && are_ones({(*filter)[0], (*filter)[1]});
    const bool is_matmul = is_pointwise && are_ones(attrs.Integers("strides").value_or(Shape())) &&
                           are_ones(attrs.Integers("dilations").value_or(Shape()));
    return is_matmul ? kNhwc : kNchw;
  }

  // A node whose format changes gets a transpose on each image that enters or leaves it. Transposes
  // then sink through elementwise ops, and opposite ones cancel. This finds those that remain by
  // tracking the format that each tensor is held in: one is left wherever a reader wants another.
  // `changes` has the new format of each node whose format changes.
  void AddTransposes(const std::map<int, DataFormat>& changes, Layout& layout) const {
    // By node: the format that its output 0 is in, where that is not as written.
    std::vector<std::optional<DataFormat>> held(graph_.size());
    std::vector<bool> is_read(graph_.size());
    // The node, its output, and the format to transpose that to.
    std::set<std::tuple<int, int, DataFormat>> remaining;
    const auto held_in = [&](Graph::Input input) {
      return input.output == 0 ? held[checked_.producer(input)] : std::nullopt;
    };
    const auto other = [](DataFormat format) { return format == kNhwc ? kNchw : kNhwc; };
    // Anything but a scalar.
    const auto is_image = [&](Graph::Input input) { return ShapeOf(input) != Shape(); };
    for (const int node : checked_.order()) {
      const auto inputs = graph_.inputs(node).subspan(0, checked_.signature(node).inputs.size());
      const auto first_image = std::find_if(inputs.begin(), inputs.end(), is_image);
      if (IsElementwise(graph_.op(node)) && first_image != inputs.end()) {
        const std::optional<DataFormat> format = held_in(*first_image);
        const auto agrees = [&](Graph::Input input) {
          return !is_image(input) || held_in(input) == format;
        };
        if (std::all_of(inputs.begin(), inputs.end(), agrees)) held[node] = format;
      }
      const SensitiveOp* op = changes.contains(node) ? FindSensitive(graph_.op(node)) : nullptr;
      for (int i = 0; i < std::ssize(inputs); ++i) {
        const Graph::Input input = inputs[i];
        const int producer = checked_.producer(input);
        const bool is_changed = op != nullptr && (op->images[0] == i || op->images[1] == i);
        std::optional<DataFormat> wanted;
        if (is_changed) {
          wanted = changes.at(node);
          ++layout.inserted;
        } else if (is_image(input)) {
          wanted = held[node];
        }
        if (input.output == 0) is_read[producer] = true;
        if (wanted == held_in(input)) continue;
        const DataFormat target = wanted ? *wanted : other(*held_in(input));
        remaining.emplace(producer, input.output, target);
      }
      if (op == nullptr || !op->gives_image) continue;
      held[node] = changes.at(node);
      ++layout.inserted;
    }
    // What nothing reads may be fetched, so it goes back to the format as written.
    for (int node = 0; node < graph_.size(); ++node) {
      if (held[node] && !is_read[node]) remaining.emplace(node, 0, other(*held[node]));
    }
    for (const auto& [node, output, to] : remaining)
      layout.transposes.push_back({Cat(graph_.name(node), ":", output), to});
  }

 private:
  std::optional<Shape> ShapeOf(Graph::Input input) const {
    return input.output == 0 ? shapes_[checked_.producer(input)] : std::nullopt;
  }

  // Of output 0, or of the variable behind it. Empty for an unknown rank.
  std::optional<Shape> StaticShape(int node) const {
    const NodeAttrs attrs(graph_, node);
    const std::string_view op = graph_.op(node);
    if (const TensorLiteral* value = attrs.Literal("value")) return value->shape;
    if (op.starts_with("Placeholder") || op == "VarHandleOp" || op.starts_with("Variable"))
      return attrs.Integers("shape");
    if (std::optional<Shape> stated = attrs.OutputShape(0)) return stated;
    if (op != "ReadVariableOp" && !IsElementwise(op)) return std::nullopt;
    std::optional<Shape> widest;
    for (size_t i = 0; i < checked_.signature(node).inputs.size(); ++i) {
      const std::optional<Shape> shape = ShapeOf(graph_.inputs(node)[i]);
      if (!shape) return std::nullopt;
      if (!widest || std::pair(shape->size(), *shape) > std::pair(widest->size(), *widest))
        widest = shape;
    }
    return widest;
  }

  const CheckedGraph& checked_;
  const Graph& graph_;
  const Topology& topology_;
  std::vector<std::optional<Shape>> shapes_;
  bool has_gpu_ = false;
  bool has_tensor_cores_ = true;
};

}  // namespace

std::string_view NameOf(DataFormat format) { return format == kNhwc ? "NHWC" : "NCHW"; }

absl::StatusOr<Layout> AssignLayout(const Graph& graph, const Topology& topology,
                                    std::optional<DataFormat> force) {
  PODSIM_ASSIGN_OR_RETURN(const CheckedGraph checked,
                          CheckedGraph::Check(graph, topology.spec().ops));
  const Assignment assignment(checked, topology);
  Layout layout;
  std::map<int, DataFormat> changes;
  for (int node = 0; node < graph.size(); ++node) {
    // A declared op of the same name may take anything.
    if (FindSensitive(graph.op(node)) == nullptr || !checked.signature(node).op->has_signature)
      continue;
    PODSIM_ASSIGN_OR_RETURN(const DataFormat written, assignment.Written(node));
    PODSIM_ASSIGN_OR_RETURN(const DataFormat best, force ? *force : assignment.Best(node, written));
    layout.formats.emplace_back(node, best);
    if (best != written) changes[node] = best;
  }
  assignment.AddTransposes(changes, layout);
  return layout;
}

}  // namespace podsim
