#include "podsim/sim/model/graph.h"

#include <algorithm>
#include <climits>

#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

template <typename T>
int Intern(T&& value, std::vector<T>& values, absl::flat_hash_map<T, int>& numbers) {
  const auto [entry, is_new] = numbers.try_emplace(value, values.size());
  if (is_new) values.push_back(std::forward<T>(value));
  return entry->second;
}

}  // namespace

Graph::Graph(const std::vector<NodeDef>& nodes) {
  Reserve(nodes.size());
  for (const NodeDef& node : nodes) Add(node);
}

void Graph::Reserve(size_t nodes) {
  nodes_.reserve(nodes);
  labels_.Reserve(nodes);
  node_of_label_.reserve(nodes);
}

int Graph::InternLabel(std::string_view text) {
  const int label = labels_.Intern(text);
  if (label == std::ssize(node_of_label_)) node_of_label_.push_back(kNone);
  return label;
}

void Graph::Add(NodeDef node) {
  if (node.region != nullptr) regions_[size()] = std::move(node.region);
  const int label = InternLabel(node.name);
  if (node_of_label_[label] == kNone) node_of_label_[label] = size();
  for (const std::string& input : node.inputs) {
    const auto [producer, output] = SplitInput(input);
    inputs_.push_back({InternLabel(producer), output});
  }
  for (const std::string& other : node.colocate_with) colocations_.push_back(InternLabel(other));
  std::move(node.attrs.begin(), node.attrs.end(), std::back_inserter(attrs_));
  nodes_.push_back({
      .label = label,
      .op = ops_.Intern(node.op),
      .device = node.device.empty() ? 0 : Intern(std::move(node.device), devices_, device_numbers_),
      .kernels =
          node.kernels ? Intern(*std::move(node.kernels), kernel_lists_, kernel_numbers_) : kNone,
      .inputs_end = static_cast<uint32_t>(inputs_.size()),
      .colocations_end = static_cast<uint32_t>(colocations_.size()),
      .attrs_end = static_cast<uint32_t>(attrs_.size()),
  });
}

std::optional<int> Graph::Find(std::string_view name) const {
  const std::optional<int> label = labels_.Find(name);
  if (!label || node_of_label_[*label] == kNone) return std::nullopt;
  return node_of_label_[*label];
}

const AttrValue* Graph::attr(int node, std::string_view name) const {
  return FindAttr(attrs(node), name);
}

const std::vector<std::string>* Graph::kernels(int node) const {
  return nodes_[node].kernels == kNone ? nullptr : &kernel_lists_[nodes_[node].kernels];
}

std::pair<std::string_view, int> SplitInput(std::string_view text) {
  if (Consume(text, "^")) return {text, Graph::kControl};
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return {text, 0};
  const std::optional<int64_t> output = ParseInt(text.substr(colon + 1));
  if (!output || *output < 0) return {text, 0};
  return {text.substr(0, colon), static_cast<int>(std::min<int64_t>(*output, INT_MAX))};
}

const AttrValue* FindAttr(absl::Span<const Attrs::value_type> attrs, std::string_view name) {
  for (const auto& [key, value] : attrs) {
    if (key == name) return &value;
  }
  return nullptr;
}

const ReplicatedRegion* Graph::region(int node) const {
  const auto found = regions_.find(node);
  return found == regions_.end() ? nullptr : found->second.get();
}

void Graph::AddFunction(FunctionDef function) {
  function_numbers_.emplace(function.signature.name, functions_.size());
  functions_.push_back(std::move(function));
}

const FunctionDef* Graph::FindFunction(std::string_view name) const {
  const auto found = function_numbers_.find(ToAbsl(name));
  return found == function_numbers_.end() ? nullptr : &functions_[found->second];
}

NodeDef Graph::Def(int node) const {
  NodeDef def{.name = std::string(name(node)),
              .op = std::string(op(node)),
              .device = device(node),
              .attrs = {attrs(node).begin(), attrs(node).end()}};
  for (const Input input : inputs(node)) {
    def.inputs.push_back(Cat(input.output == kControl ? "^" : "", label(input.label),
                             input.output > 0 ? Cat(":", input.output) : ""));
  }
  for (const int other : colocate_with(node)) def.colocate_with.emplace_back(label(other));
  if (kernels(node) != nullptr) def.kernels = *kernels(node);
  if (region(node) != nullptr) def.region = regions_.at(node);
  return def;
}

Graph Graph::WithoutNodes() const {
  Graph graph;
  for (const FunctionDef& function : functions_) graph.AddFunction(function);
  graph.extras = extras;
  return graph;
}

}  // namespace podsim
