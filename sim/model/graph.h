// A TensorFlow graph, as written:
//
//   Graph graph({{.name = "x", .op = "Placeholder", .attrs = {{"dtype", {"f32"}}}},
//                {.name = "y", .op = "Relu", .inputs = {"x"}, .device = "GPU:1"}});
//
// Nodes may come in any order. Nothing is checked until a step uses the graph.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"

#include "podsim/sim/base/string_pool.h"
#include "podsim/sim/model/device_name.h"
#include "podsim/sim/model/op_table.h"
#include "podsim/sim/model/tensor_literal.h"

namespace podsim {

// Dtypes and functions are strings, and a shape is a list (or nothing, for an unknown rank).
struct AttrValue {
  std::variant<std::monostate, bool, int64_t, double, std::string, std::vector<AttrValue>,
               std::shared_ptr<const TensorLiteral>>
      value;

  template <typename T>
  const T* get() const {
    return std::get_if<T>(&value);
  }
};
using Attrs = std::vector<std::pair<std::string, AttrValue>>;

struct ReplicatedRegion;

struct NodeDef {
  std::string name;
  std::string op;
  // "a", "a:1", and after those "^a".
  std::vector<std::string> inputs;
  DeviceRef device;
  // Node names, or any label.
  std::vector<std::string> colocate_with;
  Attrs attrs;
  // The device types that can run the node, in place of the op table's.
  std::optional<std::vector<std::string>> kernels;
  // Of a node whose op is "Replicate".
  std::shared_ptr<const ReplicatedRegion> region;
};

// Over a replica's logical cores.
struct RegionSharding {
  // XLA's or Shardy's.
  std::string text;
  // Whether it was JAX's form, which may leave out the last dimensions, and must divide evenly.
  bool is_named = false;
  // What was wrong with it in a file. It is not part of the stable interface.
  absl::Status mistake;
};

// A body that runs once for each replica. It may name outer nodes, its args and its virtual
// devices. Output k of replica r is the node's output k * replicas + r.
struct ReplicatedRegion {
  struct Arg {
    std::string name;
    // One for each replica, or one that all get.
    std::vector<std::string> inputs;
    bool is_packed = false;
  };

  int replicas = 0;
  // Each virtual device's entry for each replica.
  std::vector<std::pair<std::string, std::vector<DeviceRef>>> devices;
  std::vector<Arg> args;
  std::vector<NodeDef> body;
  std::vector<std::string> outputs;
  // Other names for outputs, by k. "name:r" is then that of replica r.
  std::vector<std::pair<std::string, int>> aliases;
  // Any of these makes it a TPU region.
  std::optional<int> cores_per_replica;
  std::vector<std::pair<std::string, RegionSharding>> arg_shardings;
  std::vector<RegionSharding> output_shardings;
};

// Null if there is no such attr.
const AttrValue* FindAttr(absl::Span<const Attrs::value_type> attrs, std::string_view name);
// "a", "a:1" or "^a", as the producer's name and its output, which is -1 for a control edge.
std::pair<std::string_view, int> SplitInput(std::string_view text);

// A function of a graph's library. A node may have its name as op.
struct FunctionDef {
  OpDef signature;
  // An input may also be an arg's name, or TensorFlow's "node:output_name:index".
  std::vector<NodeDef> body;
  std::vector<std::string> args;
  // Tensors of the body, and then "^node" for what must run besides.
  std::vector<std::string> results;
  // It stands for an op that takes and gives tensors, and of which nothing else is known.
  bool is_opaque = false;
};

// Nodes are numbered from 0, in the order added. Strings are stored once, and numbered too.
// The views and spans that it gives are valid until the next Add.
class Graph {
 public:
  static constexpr int kControl = -1;
  static constexpr int kNone = -1;

  struct Input {
    int label;
    // Which of the producer's outputs, or kControl.
    int output;
  };

  Graph() = default;
  explicit Graph(const std::vector<NodeDef>& nodes);

  void Reserve(size_t nodes);
  void Add(NodeDef node);
  void AddFunction(FunctionDef function);

  // What a graph's file holds besides nodes and functions.
  struct Extras {
    // Reads a SavedModel's checkpoint: each variable's node and value. It throws BadInput.
    std::function<std::vector<std::pair<std::string, Tensor>>(const Graph&)> load_variables;
    // The machine that the file was written for: full names, each with any compute capability.
    std::vector<std::pair<std::string, std::string>> devices;
    // The nodes that a run fetches unless it is told otherwise.
    std::vector<std::string> results;
  };
  Extras extras;

  // The node as it was added.
  NodeDef Def(int node) const;
  // With the functions and the extras, and no nodes.
  Graph WithoutNodes() const;

  int size() const { return static_cast<int>(nodes_.size()); }
  std::optional<int> Find(std::string_view name) const;
  std::string_view name(int node) const { return labels_[nodes_[node].label]; }
  std::string_view op(int node) const { return ops_[nodes_[node].op]; }
  const DeviceRef& device(int node) const { return devices_[nodes_[node].device]; }
  absl::Span<const Input> inputs(int node) const;
  // As labels.
  absl::Span<const int> colocate_with(int node) const;
  absl::Span<const Attrs::value_type> attrs(int node) const;
  // Null if the node does not have it.
  const AttrValue* attr(int node, std::string_view name) const;
  // Null if the op table decides.
  const std::vector<std::string>* kernels(int node) const;
  // Null unless it is a Replicate.
  const ReplicatedRegion* region(int node) const;
  const std::vector<FunctionDef>& functions() const { return functions_; }
  const FunctionDef* FindFunction(std::string_view name) const;

  // A label stands for a string that some node has as name, input or colocation.
  std::string_view label(int label) const { return labels_[label]; }
  // The first node of that name, or kNone.
  int node_labelled(int label) const { return node_of_label_[label]; }

  // The rest serves podsim's planners, and is not part of the stable interface.

  int label_count() const { return labels_.size(); }
  int label_of(int node) const { return nodes_[node].label; }

  // Nodes with equal ops, devices or kernels share a number, for tables that are indexed by it.
  int op_number(int node) const { return nodes_[node].op; }
  int op_count() const { return ops_.size(); }
  int device_number(int node) const { return nodes_[node].device; }
  int device_count() const { return static_cast<int>(devices_.size()); }
  int kernels_number(int node) const { return nodes_[node].kernels; }

 private:
  struct Node {
    int label;
    int op;
    int device;
    int kernels;
    // Where each of its lists ends in the flat array; the node before it says where they start.
    uint32_t inputs_end;
    uint32_t colocations_end;
    uint32_t attrs_end;
  };

  int InternLabel(std::string_view text);
  template <typename T>
  absl::Span<const T> Slice(const std::vector<T>& flat, int node, uint32_t Node::* end) const {
    const uint32_t begin = node == 0 ? 0 : nodes_[node - 1].*end;
    return {flat.data() + begin, nodes_[node].*end - begin};
  }

  std::vector<Node> nodes_;
  std::vector<Input> inputs_;
  std::vector<int> colocations_;
  Attrs attrs_;
  StringPool labels_;
  std::vector<int> node_of_label_;
  StringPool ops_;
  std::vector<DeviceRef> devices_ = {DeviceRef()};
  absl::flat_hash_map<DeviceRef, int> device_numbers_;
  std::vector<std::vector<std::string>> kernel_lists_;
  absl::flat_hash_map<std::vector<std::string>, int> kernel_numbers_;
  std::vector<FunctionDef> functions_;
  absl::flat_hash_map<std::string, size_t> function_numbers_;
  absl::flat_hash_map<int, std::shared_ptr<const ReplicatedRegion>> regions_;
};

inline absl::Span<const Graph::Input> Graph::inputs(int node) const {
  return Slice(inputs_, node, &Node::inputs_end);
}
inline absl::Span<const int> Graph::colocate_with(int node) const {
  return Slice(colocations_, node, &Node::colocations_end);
}
inline absl::Span<const Attrs::value_type> Graph::attrs(int node) const {
  return Slice(attrs_, node, &Node::attrs_end);
}

}  // namespace podsim
