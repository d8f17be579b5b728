#include "podsim/sim/replication/internal/tpu_partitions.h"

#include "podsim/sim/model/graphs/attrs.h"

namespace podsim {

bool IsTpuPartitionOp(std::string_view op) {
  return op.starts_with("TPUPartitionedInput") || op.starts_with("TPUPartitionedOutput");
}

std::optional<std::vector<std::string>> PiecesOfPartitionedInput(const Graph& graph,
                                                                 std::string_view tensor,
                                                                 int cores) {
  const std::optional<int> node = graph.Find(SplitInput(tensor).first);
  if (!node || !graph.op(*node).starts_with("TPUPartitionedInput")) return std::nullopt;
  std::vector<std::string> pieces = graph.Def(*node).inputs;
  std::erase_if(pieces, [](const std::string& input) { return input.starts_with('^'); });
  const bool is_packed = NodeAttrs(graph, *node).Flag("is_packed").value_or(false);
  if (is_packed && pieces.size() == 1) return std::vector(cores, pieces[0]);
  return pieces;
}

std::map<int, std::string> PartitionedOutputsOf(const Graph& graph, std::string_view region) {
  std::map<int, std::string> outputs;
  for (int node = 0; node < graph.size(); ++node) {
    if (!graph.op(node).starts_with("TPUPartitionedOutput") || graph.inputs(node).empty()) continue;
    const Graph::Input input = graph.inputs(node)[0];
    if (graph.label(input.label) == region) outputs.emplace(input.output, graph.name(node));
  }
  return outputs;
}

}  // namespace podsim
