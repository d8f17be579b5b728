// As in TensorFlow's executor, a node runs once its inputs have come, and the untaken side of a
// Switch passes dead values on. Ready nodes go in the graph's order.

#include "podsim/sim/lowering/tf_interpreter/interpreter.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <queue>
#include <string_view>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/refusal_details.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/lowering/tf_interpreter/compiled_calls.h"
#include "podsim/sim/lowering/tf_interpreter/graph_body.h"
#include "podsim/sim/lowering/tf_interpreter/graph_collectives.h"
#include "podsim/sim/lowering/tf_interpreter/graph_compiles.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/graph.h"
#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/model/graphs/functions.h"
#include "podsim/sim/model/tensor_literal.h"

namespace podsim {
namespace {

// The graph itself, or one call of a function.
struct Call {
  const GraphBody* body = nullptr;
  const std::vector<int>* devices = nullptr;
  std::string prefix;
  int depth = 0;
  // Of the caller.
  Expansion::Origin origin;
  int entry = -1;
  GraphValues args;
  std::vector<std::pair<int, int>> wanted;
  GraphValues results;
  std::vector<bool> has_result;
  Numbers ends;
  // Nodes that are ready, or that wait for a callee or a collective.
  int open = 0;
  std::function<void(Call&)> done;
  // It has jit_compile, or is within a call that has.
  bool is_compiled = false;
};

struct Waiting {
  GraphValues inputs;
  Numbers controls;
  int arrived = 0;
  int controls_arrived = 0;
  // Of a Merge: the input that it passes on.
  int live = -1;
  bool is_dead = false;
  bool has_run = false;
};

struct Frame;

// One turn of a loop that Enter and Exit make, or all of a call outside such loops.
struct Turn {
  std::shared_ptr<Call> call;
  int id = 0;
  Frame* frame = nullptr;
  size_t number = 0;
  absl::flat_hash_map<int, Waiting> waiting;
  std::map<std::string, std::unique_ptr<Frame>> inner;
};

struct Frame {
  Turn* outer = nullptr;
  std::vector<Turn*> turns;
  std::vector<std::pair<int, NodeResult>> constants;
  bool is_dead = false;
};

std::string_view PlainOp(std::string_view op) {
  Consume(op, "Ref");
  return op;
}

class Interpreter {
 public:
  Interpreter(const InterpreterInput& input, Interpretation& result)
      : in_(input),
        out_(result),
        trace_(result.trace),
        compiles_(trace_, input.topology, input.options.compile),
        collectives_(trace_, input.topology),
        runner_(trace_, compiles_, input.options,
                IsShapeOnly() ? limits::kSteeringElements : kSaturated),
        functions_(*result.functions) {}

  void Run() {
    const GraphBody body = MainBody();
    const auto call =
        std::make_shared<Call>(Call{.body = &body, .devices = &in_.devices, .wanted = in_.fetches});
    for (size_t i = 0; i < in_.fetches.size(); ++i) wanted_nodes_.emplace(in_.fetches[i].first, i);
    Turn& turn = Begin(call);
    for (const auto& [tensor, data] : in_.feeds) {
      const auto [node, output] = tensor;
      if (!IsFed(node, output)) continue;
      NodeResult result =
          runner_.Source({.step = {std::string(body.graph().name(node)), in_.devices[node]}}, data);
      result.outputs.resize(output + 1, result.outputs[0]);
      Deliver(turn, node, result, output);
    }
    while (!ready_.empty()) {
      const auto [depth, id, position] = ready_.top();
      ready_.pop();
      Fire(turns_[id], turns_[id].call->body->checked().order()[position]);
    }
    out_.stalled_ops = collectives_.Standstills();
    for (size_t i = 0; i < call->results.size() && out_.stalled_ops.empty(); ++i) {
      const GraphValue& value = call->results[i];
      const std::string name(body.graph().name(in_.fetches[i].first));
      Need(in_.fetches[i].second < 0 || (call->has_result[i] && !value.is_dead), "the fetch ",
           Quoted(name), " gets no value: it is on a branch that was not taken, or inside a loop");
      out_.fetched.push_back(
          value.is_variable() &&
                  in_.checked.signature(in_.fetches[i].first).outputs[in_.fetches[i].second].is_ref
              ? runner_.Read(value, {name})
              : value);
    }
    out_.variables = runner_.variables();
    if (out_.stalled_ops.empty()) runner_.costs().CheckAllMatched();
    out_.uncosted = runner_.costs().uncosted();
    out_.compiles = compiles_.Finish();
  }

 private:
  bool IsShapeOnly() const {
    return in_.options.shape_only ||
           std::any_of(in_.feeds.begin(), in_.feeds.end(),
                       [](const auto& feed) { return !feed.second.has_values(); });
  }

  bool IsVariable(int node) const {
    return in_.checked.graph().op(node) == "VarHandleOp" ||
           in_.checked.graph().op(node) == "VariableV2";
  }
  // A control edge from a placeholder that is fed counts as fed.
  bool IsFed(int node, int output) const {
    if (output == Graph::kControl && in_.checked.graph().op(node) == "Placeholder") output = 0;
    return !in_.feeds.empty() && in_.feeds.contains({node, output}) && !IsVariable(node);
  }

  GraphBody MainBody() {
    const Graph& graph = in_.checked.graph();
    std::vector<int> wanted;
    for (const auto& [node, output] : in_.fetches)
      wanted.push_back(IsFed(node, output) ? -1 : node);
    for (int node = 0; node < graph.size(); ++node) {
      if (in_.fetches.empty() && !IsFed(node, 0)) wanted.push_back(node);
      if (!GraphCollectives::Takes(graph.op(node)) || graph.inputs(node).size() < 3) continue;
      const TensorLiteral* key =
          NodeAttrs(graph, in_.checked.producer(graph.inputs(node)[2])).Literal("value");
      const Tensor value = key != nullptr && Product(key->shape) == 1
                               ? key->Materialize().value_or(Tensor())
                               : Tensor();
      if (value.has_values())
        collectives_.NoteMember(static_cast<int64_t>(value.ToDoubles()[0]), in_.devices[node]);
    }
    // A region runs whole, or not at all.
    const auto region_of = [&](int node) {
      const Replica* replica =
          ReplicaOf(in_.expansion == nullptr ? Expansion::Origin() : in_.expansion->origins[node]);
      return replica == nullptr ? -1 : *graph.Find(replica->region);
    };
    return {in_.checked, std::move(wanted),
            [this](int node, int output) { return IsFed(node, output); }, region_of};
  }

  const Replica* ReplicaOf(const Expansion::Origin& origin) const {
    return origin.replica == Expansion::kOutside ? nullptr
                                                 : &in_.expansion->replicas[origin.replica];
  }

  Turn& NewTurn(std::shared_ptr<Call> call, Frame* frame = nullptr) {
    return turns_.emplace_back(Turn{std::move(call), static_cast<int>(turns_.size()), frame,
                                    frame == nullptr ? 0 : frame->turns.size()});
  }

  void MakeReady(Turn& turn, int node) {
    ++turn.call->open;
    ready_.push({-turn.call->depth, turn.id, turn.call->body->position(node)});
  }

  static void End(Call& call) {
    if (const auto done = std::exchange(call.done, nullptr)) done(call);
  }

  Turn& Begin(const std::shared_ptr<Call>& call) {
    call->results.resize(call->wanted.size());
    call->has_result.resize(call->wanted.size());
    Turn& turn = NewTurn(call);
    for (int node = 0; node < call->body->graph().size(); ++node) {
      if (call->body->is_needed(node) && call->body->graph().inputs(node).empty())
        MakeReady(turn, node);
    }
    if (call->open == 0) End(*call);
    return turn;
  }

  // With `only`, it delivers a feed; without, all that is not fed.
  void Deliver(Turn& turn, int node, const NodeResult& result,
               std::optional<int> only = std::nullopt, bool is_dead = false) {
    Call& call = *turn.call;
    const auto value_of = [&](int output) -> std::optional<GraphValue> {
      const bool is_fed = call.depth == 0 && IsFed(node, output);
      if (only ? !is_fed || std::max(output, 0) != *only : is_fed) return std::nullopt;
      if (is_dead || output == Graph::kControl)
        return GraphValue{.after = result.ends, .is_dead = is_dead};
      // An op without a signature may be asked for any output.
      return output < std::ssize(result.outputs)
                 ? result.outputs[output]
                 : GraphValue{.after = result.ends,
                              .gap = result.outputs.empty() ? -1 : result.outputs[0].gap};
    };
    for (const GraphBody::Use& use : call.body->UsesOf(node)) {
      if (std::optional<GraphValue> value = value_of(use.output))
        Receive(turn, use, *std::move(value));
    }
    if (turn.frame != nullptr) return;

    const auto take = [&](size_t i) {
      std::optional<GraphValue> value = value_of(call.wanted[i].second);
      if (!value) return;
      call.results[i] = *std::move(value);
      call.has_result[i] = true;
    };
    for (auto [wanted, end] = wanted_nodes_.equal_range(node); call.depth == 0 && wanted != end;
         ++wanted)
      take(wanted->second);
    for (size_t i = 0; call.depth > 0 && i < call.wanted.size(); ++i) {
      if (call.wanted[i].first == node) take(i);
    }
  }

  void Receive(Turn& turn, const GraphBody::Use& use, GraphValue value) {
    const CheckedGraph& checked = turn.call->body->checked();
    const absl::Span<const Graph::Input> edges = checked.graph().inputs(use.node);
    const auto data = static_cast<int>(
        std::partition_point(edges.begin(), edges.end(),
                             [](Graph::Input edge) { return edge.output != Graph::kControl; }) -
        edges.begin());
    Waiting& waiting = turn.waiting[use.node];
    if (waiting.has_run) return;
    const bool is_merge = PlainOp(checked.graph().op(use.node)) == "Merge";
    waiting.inputs.resize(data);
    waiting.is_dead |=
        value.is_dead && !is_merge && checked.graph().op(use.node) != "ControlTrigger";
    if (use.output == Graph::kControl) {
      ++waiting.controls_arrived;
      waiting.controls.insert(waiting.controls.end(), value.after.begin(), value.after.end());
    } else {
      ++waiting.arrived;
      if (!value.is_dead && waiting.live < 0) waiting.live = use.input;
      waiting.inputs[use.input] = std::move(value);
    }
    // The head of a loop gets one input in each turn.
    const bool has_enough =
        is_merge &&
        (waiting.live >= 0 ||
         (waiting.arrived > 0 && std::any_of(edges.begin(), edges.end(), [&](Graph::Input edge) {
            return checked.IsBackEdge(use.node, edge);
          })));
    if ((waiting.arrived < data && !has_enough) ||
        waiting.controls_arrived < std::ssize(edges) - data)
      return;
    waiting.is_dead |= is_merge && waiting.live < 0;
    waiting.has_run = true;
    MakeReady(turn, use.node);
  }

  void Finish(Turn& turn, int node, const NodeResult& result, bool is_dead = false) {
    const std::shared_ptr<Call> call = turn.call;
    const Graph& graph = call->body->graph();
    const std::string_view op = PlainOp(graph.op(node));
    if (call->depth > 0 && call->body->UsesOf(node).empty())
      call->ends.insert(call->ends.end(), result.ends.begin(), result.ends.end());
    for (size_t k = 0;
         in_.options.check && call->depth == 0 && turn.number == 0 && k < result.outputs.size();
         ++k) {
      if (!result.outputs[k].pieces.empty())
        out_.observed.emplace_back(Cat(graph.name(node), ":", k), result.outputs[k]);
    }
    if (op == "Enter") {
      Enter(turn, node, result, is_dead);
    } else if (op != "Exit" && op != "NextIteration") {
      Deliver(turn, node, result, std::nullopt, is_dead);
    } else if (Frame* frame = turn.frame;
               op == "Exit" ? !is_dead || (frame != nullptr && frame->is_dead) : !is_dead) {
      Need(frame != nullptr, Quoted(graph.name(node)), " is in no loop that an Enter begins");
      Deliver(op == "Exit" ? *frame->outer : TurnOf(*frame, turn.number + 1), node, result,
              std::nullopt, is_dead);
    }
    if (--call->open == 0) End(*call);
  }

  Turn& TurnOf(Frame& frame, size_t number) {
    if (number < frame.turns.size()) return *frame.turns[number];
    Turn& turn = *frame.turns.emplace_back(&NewTurn(frame.outer->call, &frame));
    for (const auto& [node, result] : frame.constants)
      Deliver(turn, node, result, std::nullopt, result.outputs.empty());
    return turn;
  }

  void Enter(Turn& outer, int node, const NodeResult& result, bool is_dead) {
    const NodeAttrs attrs(outer.call->body->graph(), node);
    std::unique_ptr<Frame>& frame = outer.inner[attrs.Text("frame_name").value_or("")];
    if (frame == nullptr) frame = std::make_unique<Frame>(Frame{&outer});
    TurnOf(*frame, 0);
    const bool is_constant = attrs.Flag("is_constant").value_or(false);
    frame->is_dead |= is_dead && !is_constant;
    for (size_t i = 0; i < (is_constant ? frame->turns.size() : 1); ++i)
      Deliver(*frame->turns[i], node, result, std::nullopt, is_dead);
    if (is_constant) frame->constants.emplace_back(node, result);
  }

  void Fire(Turn& turn, int node) {
    const Call& call = *turn.call;
    const Graph& graph = call.body->graph();
    const auto entry = turn.waiting.find(node);
    Waiting waiting =
        entry == turn.waiting.end() ? Waiting() : std::exchange(entry->second, {.has_run = true});
    if (entry != turn.waiting.end() && PlainOp(graph.op(node)) != "Merge")
      turn.waiting.erase(entry);
    if (turn.waiting.empty()) turn.waiting = {};
    if (waiting.is_dead) {
      Finish(turn, node, {}, /*is_dead=*/true);
      return;
    }
    const Expansion::Origin origin =
        call.depth == 0 && in_.expansion != nullptr ? in_.expansion->origins[node] : call.origin;
    NodeRun run{
        &call.body->checked(),
        node,
        call.body->kernel(node),
        {Cat(call.prefix, graph.name(node)), (*call.devices)[node], std::move(waiting.controls)},
        std::move(waiting.inputs),
        {},
        call.depth == 0 && !in_.clusters.empty() ? in_.clusters[node] : -1,
        turn.id,
        call.is_compiled || origin.is_on_cores};
    if (graph.inputs(node).empty() && call.entry >= 0) run.step.after.push_back(call.entry);
    if (origin.is_on_cores) {
      const std::vector<int>& cores = ReplicaOf(origin)->cores;
      run.cores = origin.core || in_.ignores_shardings ? std::vector{cores[origin.core.value_or(0)]}
                                                       : cores;
      run.step.device = run.cores[0];
    }
    try {
      if (std::optional<NodeResult> result = Dispatch(turn, run, origin, waiting.live))
        Finish(turn, node, *result);
    } catch (const KernelError& error) {
      throw KernelError(WithNodes(
          WithContext(Cat(Quoted(run.step.name), " (", graph.op(node), ")"), error.status()),
          {std::string(run.step.name)}));
    }
  }

  // Empty if the node finishes later.
  std::optional<NodeResult> Dispatch(Turn& turn, NodeRun& run, const Expansion::Origin& origin,
                                     int live) {
    const Call& call = *turn.call;
    const std::string_view op = PlainOp(run.op());
    const auto finish = [this, &turn, node = run.node](const NodeResult& result) {
      Finish(turn, node, result);
    };
    const auto passing = [&](const GraphValue& value, size_t output) {
      NodeResult result{GraphValues(std::max<size_t>(run.signature().outputs.size(), output + 1),
                                    {.is_dead = true})};
      result.ends = (result.outputs[output] = runner_.Forward(value, run.step)).after;
      return result;
    };
    if (run.node < std::ssize(call.args)) return passing(call.args[run.node], 0);
    if (op == "Enter" || op == "Exit" || op == "NextIteration") return passing(run.inputs.at(0), 0);
    if (op == "Switch" || op == "_SwitchN") return passing(run.inputs.at(0), ChooseOutput(run));
    if (op == "Merge") {
      NodeResult result = passing(run.inputs.at(live), 0);
      result.outputs.at(1) = {{trace_.Source({run.step.name, run.step.device, result.ends},
                                             IntegerTensor(DType::kS32, {}, {live}))}};
      return result;
    }
    if (call.depth == 0 && IsVariable(run.node) && in_.feeds.contains({run.node, 0}))
      return runner_.Variable(run, &in_.feeds.at({run.node, 0}));
    if (GraphCollectives::Takes(op)) {
      collectives_.Arrive(run, ReplicaOf(origin), finish);
      return std::nullopt;
    }
    const Callees callees =
        run.kernel != nullptr ? Callees() : Callees::Of(run.graph(), run.node, in_.checked.graph());
    if (callees.kind == Callees::Kind::kNone) {
      if (call.is_compiled) CheckCompilable(run);
      return runner_.Run(run);
    }
    Need(!callees.functions.empty() && std::ssize(run.inputs) >= callees.first_arg(),
         "it has no function to call");
    const bool must_compile = run.attrs().Flag("_XlaMustCompile").value_or(false);
    if (must_compile && !origin.is_on_cores)
      CheckLocalVariables(run, runner_.variables(), in_.topology);
    Caller caller{run.step, call.depth + 1, origin, finish, call.is_compiled || must_compile};
    if (callees.kind == Callees::Kind::kLoop) {
      Loop(callees, caller, run.inputs);
      return std::nullopt;
    }
    if (op.ends_with("Case")) NeedScalar(run.inputs[0]);
    size_t choice = callees.kind == Callees::Kind::kBranch
                        ? static_cast<size_t>(Decide(run.inputs[0], caller.step))
                        : 0;
    if (op.ends_with("If")) choice = choice != 0 ? 0 : 1;
    Invoke(callees.functions[std::min(choice, callees.functions.size() - 1)], caller,
           {run.inputs.begin() + callees.first_arg(), run.inputs.end()});
    return std::nullopt;
  }

  static void NeedScalar(const GraphValue& value) {
    if (!value.pieces.empty()) NeedShape(value.Type(), {});
  }

  // Of a Switch or a _SwitchN. An index that is out of range takes the last.
  size_t ChooseOutput(NodeRun& run) {
    NeedScalar(run.inputs.at(1));
    const auto index = static_cast<size_t>(Decide(run.inputs[1], run.step));
    return std::min(index, std::max<size_t>(run.signature().outputs.size(), 1) - 1);
  }

  // The step then follows the value.
  int64_t Decide(const GraphValue& value, Step& step) {
    const std::optional<Piece> piece =
        value.pieces.empty() ? std::nullopt : std::optional(trace_.Fetch(value, step.device));
    if (!piece || (piece->data.shape().empty() && !piece->data.has_values())) {
      TfOp::Unsupported(Cat("its condition has no value in this run",
                            value.gap < 0
                                ? "; feed one"
                                : Cat(", because of ", Quoted(trace_.gaps[value.gap].node), ": ",
                                      trace_.gaps[value.gap].why)));
    }
    step.after.push_back(piece->op);
    if (!piece->data.shape().empty()) return piece->data.element_count() > 0 ? 1 : 0;
    return IntegersOf(IsFloat(piece->data.dtype()) ? Convert(piece->data, DType::kPred)
                                                   : piece->data)[0];
  }

  struct Caller {
    Step step;
    int depth = 0;
    Expansion::Origin origin;
    std::function<void(const NodeResult&)> finish;
    bool is_compiled = false;
  };

  void Loop(const Callees& callees, const Caller& caller, const GraphValues& values) {
    Caller test = caller;
    test.finish = [=, this](const NodeResult& verdict) {
      Need(verdict.outputs.size() == 1, "a loop's condition must give one tensor");
      Caller body = caller;
      body.step.after = verdict.ends;
      if (Decide(verdict.outputs[0], body.step) == 0) {
        NodeResult result{values, {trace_.Mark(body.step)}};
        for (GraphValue& value : result.outputs) value.after = result.ends;
        caller.finish(result);
        return;
      }
      body.finish = [=, this](const NodeResult& next) {
        Caller again = caller;
        again.step.after = next.ends;
        Loop(callees, again, next.outputs);
      };
      Invoke(callees.functions[1], body, values);
    };
    Invoke(callees.functions[0], test, values);
  }

  // As in TensorFlow, a function starts once all its args are there, and its results are there once
  // all of it has run.
  void Invoke(const std::string& name, const Caller& caller, GraphValues args) {
    if (caller.depth > limits::kNesting)
      throw KernelError(
          Refuse(Reason::kLimitExceeded, "calls nest deeper than the limit of ", limits::kNesting));
    const GraphFunction& function = functions_.Called(name);
    Need(std::ssize(args) == function.def.args, Quoted(name), " takes ",
         Counted(function.def.args, "arg"), ", and gets ", args.size());
    Step entry = caller.step;
    for (const GraphValue& arg : args) {
      for (const int op : OpsOf(arg)) entry.after.push_back(op);
    }
    const std::vector<int>& devices = caller.is_compiled
                                          ? functions_.CompiledPlacementOf(name, caller.step.device)
                                          : functions_.PlacementOf(name, caller.step.device);
    const auto call = std::make_shared<Call>(
        Call{&*function.body, &devices, Cat(caller.step.name, "/"), caller.depth, caller.origin,
             trace_.Mark(entry), std::move(args)});
    call->is_compiled = caller.is_compiled;
    for (const std::string& result : function.def.results)
      call->wanted.emplace_back(*function.def.graph.Find(SplitInput(result).first),
                                SplitInput(result).second);
    call->done = [this, caller](Call& ended) {
      Step exit{caller.step.name, caller.step.device, ended.ends};
      exit.after.push_back(ended.entry);
      NodeResult result;
      for (size_t i = 0; i < ended.results.size(); ++i) {
        for (const int op : OpsOf(ended.results[i])) exit.after.push_back(op);
        if (ended.wanted[i].second == Graph::kControl) continue;
        Need(ended.has_result[i], "result ", i, " of its function gets no value");
        result.outputs.push_back(std::move(ended.results[i]));
      }
      result.ends = {trace_.Mark(exit)};
      for (GraphValue& output : result.outputs) output.after = result.ends;
      // The turns outlive the call, and must not keep its values.
      ended = {};
      caller.finish(result);
    };
    Begin(call);
  }

  const InterpreterInput& in_;
  Interpretation& out_;
  GraphTrace& trace_;
  GraphCompiles compiles_;
  GraphCollectives collectives_;
  NodeRunner runner_;
  GraphFunctions& functions_;
  std::deque<Turn> turns_;
  // Of the fetches, by node.
  std::multimap<int, size_t> wanted_nodes_;
  // Deeper calls first, then earlier turns, and then the graph's order.
  std::priority_queue<std::array<int, 3>, std::vector<std::array<int, 3>>, std::greater<>> ready_;
};

}  // namespace

absl::StatusOr<Interpretation> Interpret(const InterpreterInput& input) {
  const int64_t most_ops =
      std::max(limits::kGraphRunOps, 16 * int64_t{input.checked.graph().size()});
  Interpretation result{
      .trace = GraphTrace(most_ops),
      .functions = std::make_unique<GraphFunctions>(input.checked.graph(), input.topology,
                                                    input.options.place.soft_placement, most_ops)};
  try {
    Interpreter(input, result).Run();
  } catch (const KernelError& error) {
    return error.status();
  }
  return result;
}

}  // namespace podsim
