// Graphs with calls, branches and loops, in functions and in TensorFlow 1's frames. One tensor
// passes through them all. Each op changes it by at most a small constant, so it stays exact.
#include <string>
#include <vector>

#include "podsim/sim/scenario/fuzzing/draft.h"

namespace podsim {
namespace {

// The nodes of the graph, or of one function.
struct Block {
  std::string Add(std::string_view op, const std::vector<std::string>& inputs,
                  const Members& attrs = {}) {
    std::string name = NextName();
    nodes.push_back({{"name", JsonOf(name)},
                     {"op", JsonOf(op)},
                     {"inputs", inputs.empty() ? "" : JsonOf(inputs)},
                     {"attrs", attrs.empty() ? "" : ObjectOf(attrs)}});
    return name;
  }
  std::string NextName() const { return Cat("n", nodes.size()); }
  // In a frame or a branch, a constant needs a control input to be there.
  std::string Integer(int value, const std::vector<std::string>& after = {}) {
    return Add("Const", after,
               {{"value", TensorJson(DType::kS32, {}, {static_cast<double>(value)})}});
  }

  std::vector<Members> nodes;
};

class ControlFlowGraph {
 public:
  explicit ControlFlowGraph(Draft& draft)
      : draft_(draft),
        dtype_(draft.PickDType({DType::kS32, DType::kF32, DType::kS64, DType::kF64})),
        shape_(draft.Below(3)) {
    for (int64_t& size : shape_) size = draft.Between(1, 3);
  }

  void Write() {
    Block graph;
    std::string x = Constant(graph);
    std::vector<std::string> fetch;
    for (int left = draft_.Sized(1, 3); left > 0; --left) {
      x = draft_.Chance(30) ? InFrames(graph, x) : Compound(graph, x, /*depth=*/0);
      fetch.push_back(x);
    }
    for (const Members& node : graph.nodes) draft_.AddNode(node);
    draft_.AddStep("run", {{"fetch", JsonOf(fetch)}});
  }

 private:
  std::string Constant(Block& block, const std::vector<std::string>& after = {}) {
    return block.Add("Const", after, {{"value", draft_.TensorOf(dtype_, shape_)}});
  }

  std::string Arithmetic(Block& block, const std::string& x,
                         const std::vector<std::string>& after = {}) {
    const std::string_view op = draft_.Pick({"AddV2", "Sub", "Maximum", "Neg"});
    return op == "Neg" ? block.Add(op, {x}) : block.Add(op, {x, Constant(block, after)});
  }

  std::string Ops(Block& block, std::string x, int depth) {
    constexpr int kDeepest = 2;
    for (int left = draft_.Below(3); left > 0; --left)
      x = depth < kDeepest && draft_.Chance(30) ? Compound(block, x, depth) : Arithmetic(block, x);
    return x;
  }

  // It depends on the tensor's values.
  std::string Condition(Block& block, const std::string& x) {
    const std::string axes =
        block.Add("Range", {block.Integer(0), block.Add("Rank", {x}), block.Integer(1)});
    const std::string bound = block.Add("Const", {}, {{"value", draft_.TensorOf(dtype_, {})}});
    return block.Add("Less", {block.Add("Sum", {x, axes}), bound});
  }

  // Its args are `x`, and before it in a loop the counter `i`. Returns its name as JSON.
  std::string Define(const Block& body, bool has_counter, const std::vector<std::string>& results,
                     const std::vector<std::string_view>& dtypes) {
    std::string name = JsonOf(Cat("f", functions_));
    ++functions_;
    std::vector<std::string> nodes;
    for (const Members& node : body.nodes) nodes.push_back(ObjectOf(node));
    draft_.AddFunction({{"name", name},
                        {"args", ObjectOf({{"i", has_counter ? JsonOf("s32") : ""},
                                           {"x", JsonOf(NameOf(dtype_))}})},
                        {"body", Bracketed(nodes)},
                        {"results", JsonOf(results)},
                        {"result_dtypes", JsonOf(dtypes)}});
    return name;
  }

  std::string Function(int depth) {
    Block body;
    const std::string result = body.Add("Identity", {Ops(body, "x", depth + 1)});
    return Define(body, /*has_counter=*/false, {result}, {NameOf(dtype_)});
  }

  std::string Compound(Block& block, const std::string& x, int depth) {
    const int kind = draft_.Below(4);
    const bool is_stateless = draft_.Chance(50);
    const std::string prefix = is_stateless ? "Stateless" : "";
    const Members::value_type results = {"Tout", JsonOf(std::vector{NameOf(dtype_)})};
    if (kind == 0)
      return block.Add(is_stateless ? "PartitionedCall" : "StatefulPartitionedCall", {x},
                       {results, {"f", Function(depth)}});
    if (kind == 1) {
      const std::string condition = Condition(block, x);
      return block.Add(
          prefix + "If", {condition, x},
          {results, {"then_branch", Function(depth)}, {"else_branch", Function(depth)}});
    }
    if (kind == 2) {
      // An index out of range takes the last branch.
      const std::string index = block.Integer(draft_.Between(-1, 3));
      std::vector<std::string> branches(draft_.Between(1, 3));
      for (std::string& branch : branches) branch = Function(depth);
      return block.Add(prefix + "Case", {index, x}, {results, {"branches", Bracketed(branches)}});
    }
    Block test;
    const std::string goes_on = test.Add("Less", {"i", test.Integer(draft_.Below(5))});
    Block body;
    const std::string next = body.Add("AddV2", {"i", body.Integer(1)});
    const std::string result = body.Add("Identity", {Ops(body, "x", depth + 1)});
    const Members functions = {
        {"cond", Define(test, /*has_counter=*/true, {goes_on}, {"pred"})},
        {"body", Define(body, /*has_counter=*/true, {next, result}, {"s32", NameOf(dtype_)})}};
    return block.Add(prefix + "While", {block.Integer(0), x}, functions) + ":1";
  }

  std::string InFrames(Block& graph, const std::string& x) {
    if (draft_.Chance(50)) return LoopInFrame(graph, x);
    const std::string fork = graph.Add("Switch", {x, Condition(graph, x)});
    std::vector<std::string> ends;
    for (const char* side : {":0", ":1"}) {
      const std::string taken = graph.Add("Identity", {fork + side});
      ends.push_back(Arithmetic(graph, taken, {"^" + taken}));
    }
    return graph.Add("Merge", ends);
  }

  std::string LoopInFrame(Block& graph, const std::string& x) {
    const Members frame = {{"frame_name", JsonOf(graph.NextName())}};
    const std::vector<std::string> entered = {graph.Add("Enter", {graph.Integer(0)}, frame),
                                              graph.Add("Enter", {x}, frame)};
    // Each Merge's second input comes later, and is filled in then.
    const size_t first_merge = graph.nodes.size();
    const std::string counter = graph.Add("Merge", entered);
    const std::string value = graph.Add("Merge", entered);
    const std::string less =
        graph.Add("Less", {counter, graph.Integer(draft_.Below(5), {"^" + counter})});
    const std::string goes_on = graph.Add("LoopCond", {less});
    const std::string counter_fork = graph.Add("Switch", {counter, goes_on});
    const std::string value_fork = graph.Add("Switch", {value, goes_on});
    const std::string turn = graph.Add("Identity", {counter_fork + ":1"});
    const std::vector<std::string> next = {
        graph.Add("AddV2", {turn, graph.Integer(1, {"^" + turn})}),
        Arithmetic(graph, value_fork + ":1", {"^" + turn})};
    constexpr size_t kInputs = 2;
    for (size_t i = 0; i < next.size(); ++i) {
      const std::string again = graph.Add("NextIteration", {next[i]});
      graph.nodes[first_merge + i][kInputs].second = JsonOf(std::vector{entered[i], again});
    }
    return graph.Add("Exit", {value_fork});
  }

  Draft& draft_;
  DType dtype_;
  Shape shape_;
  int functions_ = 0;
};

}  // namespace

void DraftControlFlow(Draft& draft) {
  draft.Use(JsonOf("cpu-1"));
  ControlFlowGraph(draft).Write();
}

}  // namespace podsim
