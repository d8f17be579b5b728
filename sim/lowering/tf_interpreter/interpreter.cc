// As in TensorFlow's executor, a node runs once its inputs have come, and the untaken side of a
// Switch passes dead values on. Ready nodes go in the graph's order.
//
// A node is fired, gives its result to Finish, and Finish delivers that along its edges. A call, a
// loop or a collective does not finish when it is fired: it keeps a callback, which its last node
// or its last member calls. So the nodes of all calls share one queue.

#include "podsim/sim/lowering/tf_interpreter/interpreter.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <queue>
#include <string_view>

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
  std::function<absl::Status(Call&)> done;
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

// One iteration of a loop that Enter and Exit make, or all of a call outside such loops.
struct Iteration {
  std::shared_ptr<Call> call;
  int id = 0;
  Frame* frame = nullptr;
  size_t number = 0;
  absl::flat_hash_map<int, Waiting> waiting;
  std::map<std::string, std::unique_ptr<Frame>> inner;
};

struct Frame {
  Iteration* outer = nullptr;
  std::vector<Iteration*> iterations;
  std::vector<std::pair<int, NodeResult>> constants;
  bool is_dead = false;
};

std::string_view PlainOp(std::string_view op) {
  Consume(op, "Ref");
  return op;
}

// A node that calls a function, and what the call inherits from it.
struct Caller {
  Step step;
  int depth = 0;
  Expansion::Origin origin;
  std::function<absl::Status(const NodeResult&)> finish;
  bool is_compiled = false;
};

absl::Status CheckScalar(const GraphValue& value) {
  return value.pieces.empty() ? absl::OkStatus() : CheckShape(value.Type(), {});
}

// Control edges come after the others.
int CountDataEdges(absl::Span<const Graph::Input> edges) {
  const auto is_data = [](Graph::Input edge) { return edge.output != Graph::kControl; };
  return static_cast<int>(std::partition_point(edges.begin(), edges.end(), is_data) -
                          edges.begin());
}

GraphValue ValueOnEdge(const NodeResult& result, int output, bool is_dead) {
  if (is_dead || output == Graph::kControl) return {.after = result.ends, .is_dead = is_dead};
  if (output < std::ssize(result.outputs)) return result.outputs[output];
  // An op without a signature may be asked for any output.
  return {.after = result.ends,
          .why_missing = result.outputs.empty() ? -1 : result.outputs[0].why_missing};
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

  absl::Status Run() {
    const GraphBody body = MainBody();
    const auto call =
        std::make_shared<Call>(Call{.body = &body, .devices = &in_.devices, .wanted = in_.fetches});
    for (size_t i = 0; i < in_.fetches.size(); ++i) wanted_nodes_.emplace(in_.fetches[i].first, i);
    Iteration& iteration = Begin(call);
    for (const auto& [tensor, data] : in_.feeds) {
      const auto [node, output] = tensor;
      if (!IsFed(node, output)) continue;
      NodeResult result =
          runner_.Source({.step = {std::string(body.graph().name(node)), in_.devices[node]}}, data);
      result.outputs.resize(output + 1, result.outputs[0]);
      Deliver(iteration, node, result, output);
    }
    while (!ready_.empty()) {
      const auto [depth, id, position] = ready_.top();
      ready_.pop();
      const int node = iterations_[id].call->body->checked().order()[position];
      PODSIM_RETURN_IF_ERROR(Fire(iterations_[id], node));
    }

    PODSIM_ASSIGN_OR_RETURN(out_.stalled_ops, collectives_.StalledOps());
    if (out_.stalled_ops.empty()) {
      PODSIM_RETURN_IF_ERROR(TakeFetches(*call));
      PODSIM_RETURN_IF_ERROR(runner_.costs().CheckAllMatched());
    }
    out_.variables = runner_.variables();
    out_.uncosted = runner_.costs().uncosted();
    out_.compiles = compiles_.Finish();
    return trace_.CheckLimit();
  }

 private:
  absl::Status TakeFetches(const Call& call) {
    for (size_t i = 0; i < call.results.size(); ++i) {
      const auto [node, output] = in_.fetches[i];
      const std::string name(in_.checked.graph().name(node));
      GraphValue value = call.results[i];
      const bool has_value = call.has_result[i] && !value.is_dead;
      if (output != Graph::kControl && !has_value)
        return Refuse(Reason::kInvalidTensor, "the fetch ", Quoted(name),
                      " gets no value: it is on a branch that was not taken, or inside a loop");
      if (value.is_variable() && in_.checked.signature(node).outputs[output].is_ref) {
        PODSIM_ASSIGN_OR_RETURN(value, runner_.Read(value, {name}));
      }
      out_.fetched.push_back(std::move(value));
    }
    return absl::OkStatus();
  }

  bool IsShapeOnly() const {
    return in_.options.shape_only ||
           std::any_of(in_.feeds.begin(), in_.feeds.end(),
                       [](const auto& feed) { return !feed.second.has_values(); });
  }

  // A tf.function's graph has a resource placeholder for each variable.
  bool IsFedVariable(int node) const {
    const auto feed = in_.feeds.find({node, 0});
    if (feed == in_.feeds.end()) return false;
    const std::string_view op = in_.checked.graph().op(node);
    if (op == "VarHandleOp" || op == "VariableV2") return true;
    return op == "Placeholder" &&
           in_.checked.signature(node).outputs[0].dtype == DType::kResource &&
           feed->second.dtype() != DType::kResource;
  }
  // A control edge from a placeholder that is fed counts as fed.
  bool IsFed(int node, int output) const {
    if (output == Graph::kControl && in_.checked.graph().op(node) == "Placeholder") output = 0;
    return !in_.feeds.empty() && in_.feeds.contains({node, output}) && !IsFedVariable(node);
  }

  // Where a collective's group key is a constant, a deadlock can name the members that never came.
  void NoteGroupOf(int node) {
    constexpr size_t kGroupKeyInput = 2;
    const Graph& graph = in_.checked.graph();
    if (graph.inputs(node).size() <= kGroupKeyInput) return;
    const int producer = in_.checked.producer(graph.inputs(node)[kGroupKeyInput]);
    const TensorLiteral* key = NodeAttrs(graph, producer).Literal("value");
    if (key == nullptr || Product(key->shape) != 1) return;
    const Tensor value = key->Materialize().value_or(Tensor());
    if (value.has_values())
      collectives_.NoteMember(static_cast<int64_t>(value.ToDoubles()[0]), in_.devices[node]);
  }

  GraphBody MainBody() {
    const Graph& graph = in_.checked.graph();
    std::vector<int> wanted;
    for (const auto& [node, output] : in_.fetches)
      wanted.push_back(IsFed(node, output) ? -1 : node);
    for (int node = 0; node < graph.size(); ++node) {
      if (in_.fetches.empty() && !IsFed(node, 0)) wanted.push_back(node);
      if (GraphCollectives::Takes(graph.op(node))) NoteGroupOf(node);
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

  Iteration& NewIteration(std::shared_ptr<Call> call, Frame* frame = nullptr) {
    return iterations_.emplace_back(Iteration{std::move(call), static_cast<int>(iterations_.size()),
                                              frame,
                                              frame == nullptr ? 0 : frame->iterations.size()});
  }

  void MakeReady(Iteration& iteration, int node) {
    ++iteration.call->open;
    ready_.push({-iteration.call->depth, iteration.id, iteration.call->body->position(node)});
  }

  static absl::Status EndIfIdle(Call& call) {
    if (call.open > 0 || !call.done) return absl::OkStatus();
    // The callback clears the call, and so must not live in it meanwhile.
    const std::function<absl::Status(Call&)> done = std::move(call.done);
    call.done = nullptr;
    return done(call);
  }

  Iteration& Begin(const std::shared_ptr<Call>& call) {
    call->results.resize(call->wanted.size());
    call->has_result.resize(call->wanted.size());
    Iteration& iteration = NewIteration(call);
    for (int node = 0; node < call->body->graph().size(); ++node) {
      if (call->body->is_needed(node) && call->body->graph().inputs(node).empty())
        MakeReady(iteration, node);
    }
    return iteration;
  }

  // With `only`, it delivers a feed; without, all that is not fed.
  void Deliver(Iteration& iteration, int node, const NodeResult& result,
               std::optional<int> only = std::nullopt, bool is_dead = false) {
    Call& call = *iteration.call;
    const bool is_main = call.depth == 0;
    const auto delivers = [&](int output) {
      const bool is_fed = is_main && IsFed(node, output);
      return only ? is_fed && std::max(output, 0) == *only : !is_fed;
    };
    for (const GraphBody::Use& use : call.body->UsesOf(node)) {
      if (delivers(use.output)) Receive(iteration, use, ValueOnEdge(result, use.output, is_dead));
    }

    // Only what is made outside every loop can be a result.
    if (iteration.frame != nullptr) return;
    const auto take = [&](size_t i) {
      const int output = call.wanted[i].second;
      if (!delivers(output)) return;
      call.results[i] = ValueOnEdge(result, output, is_dead);
      call.has_result[i] = true;
    };
    if (is_main) {
      const auto [first, end] = wanted_nodes_.equal_range(node);
      for (auto wanted = first; wanted != end; ++wanted) take(wanted->second);
      return;
    }
    for (size_t i = 0; i < call.wanted.size(); ++i) {
      if (call.wanted[i].first == node) take(i);
    }
  }

  void Receive(Iteration& iteration, const GraphBody::Use& use, GraphValue value) {
    const CheckedGraph& checked = iteration.call->body->checked();
    const absl::Span<const Graph::Input> edges = checked.graph().inputs(use.node);
    const int data = CountDataEdges(edges);
    Waiting& waiting = iteration.waiting[use.node];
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
    // A Merge needs only one live input. At the head of a loop, it gets only one in each iteration.
    const auto is_back_edge = [&](Graph::Input edge) { return checked.IsBackEdge(use.node, edge); };
    const bool can_merge =
        is_merge &&
        (waiting.live >= 0 || (waiting.arrived > 0 && std::ranges::any_of(edges, is_back_edge)));
    const bool has_data = waiting.arrived >= data || can_merge;
    const bool has_controls = waiting.controls_arrived >= std::ssize(edges) - data;
    if (!has_data || !has_controls) return;
    waiting.is_dead |= is_merge && waiting.live < 0;
    waiting.has_run = true;
    MakeReady(iteration, use.node);
  }

  absl::Status Finish(Iteration& iteration, int node, const NodeResult& result,
                      bool is_dead = false) {
    const std::shared_ptr<Call> call = iteration.call;
    const Graph& graph = call->body->graph();
    const std::string_view op = PlainOp(graph.op(node));
    if (call->depth > 0 && call->body->UsesOf(node).empty())
      call->ends.insert(call->ends.end(), result.ends.begin(), result.ends.end());
    if (in_.options.check && call->depth == 0 && iteration.number == 0) Observe(node, result);

    if (op == "Enter") {
      Enter(iteration, node, result, is_dead);
    } else if (op == "Exit" || op == "NextIteration") {
      // Every iteration but the last gives an Exit a dead value, and the last gives NextIteration
      // one. Those stop here, unless the whole loop is dead.
      Frame* frame = iteration.frame;
      const bool leaves_dead_loop = op == "Exit" && frame != nullptr && frame->is_dead;
      if (!is_dead || leaves_dead_loop) {
        if (frame == nullptr)
          return Refuse(Reason::kInvalidTensor, Quoted(graph.name(node)),
                        " is in no loop that an Enter begins");
        Iteration& next = op == "Exit" ? *frame->outer : IterationOf(*frame, iteration.number + 1);
        Deliver(next, node, result, std::nullopt, is_dead);
      }
    } else {
      Deliver(iteration, node, result, std::nullopt, is_dead);
    }
    --call->open;
    return EndIfIdle(*call);
  }

  void Observe(int node, const NodeResult& result) {
    for (size_t k = 0; k < result.outputs.size(); ++k) {
      if (result.outputs[k].pieces.empty()) continue;
      out_.observed.emplace_back(Cat(in_.checked.graph().name(node), ":", k), result.outputs[k]);
    }
  }

  Iteration& IterationOf(Frame& frame, size_t number) {
    if (number < frame.iterations.size()) return *frame.iterations[number];
    PODSIM_CHECK(number == frame.iterations.size());
    Iteration& iteration = NewIteration(frame.outer->call, &frame);
    frame.iterations.push_back(&iteration);
    for (const auto& [node, result] : frame.constants)
      Deliver(iteration, node, result, std::nullopt, result.outputs.empty());
    return iteration;
  }

  void Enter(Iteration& outer, int node, const NodeResult& result, bool is_dead) {
    const NodeAttrs attrs(outer.call->body->graph(), node);
    std::unique_ptr<Frame>& frame = outer.inner[attrs.Text("frame_name").value_or("")];
    if (frame == nullptr) frame = std::make_unique<Frame>(Frame{&outer});
    IterationOf(*frame, 0);
    const bool is_constant = attrs.Flag("is_constant").value_or(false);
    frame->is_dead |= is_dead && !is_constant;
    for (size_t i = 0; i < (is_constant ? frame->iterations.size() : 1); ++i)
      Deliver(*frame->iterations[i], node, result, std::nullopt, is_dead);
    if (is_constant) frame->constants.emplace_back(node, result);
  }

  // A Merge stays behind, marked as run, so that its later inputs do not fire it again.
  static Waiting TakeInputs(Iteration& iteration, int node) {
    Waiting waiting;
    const auto entry = iteration.waiting.find(node);
    if (entry == iteration.waiting.end()) return waiting;
    waiting = std::move(entry->second);
    if (PlainOp(iteration.call->body->graph().op(node)) == "Merge") {
      entry->second = {.has_run = true};
    } else {
      iteration.waiting.erase(entry);
    }
    // A long loop would otherwise keep an empty table for each iteration.
    if (iteration.waiting.empty()) iteration.waiting = {};
    return waiting;
  }

  absl::Status Fire(Iteration& iteration, int node) {
    const Call& call = *iteration.call;
    const Graph& graph = call.body->graph();
    Waiting waiting = TakeInputs(iteration, node);
    if (waiting.is_dead) return Finish(iteration, node, {}, /*is_dead=*/true);
    const Expansion::Origin origin =
        call.depth == 0 && in_.expansion != nullptr ? in_.expansion->origins[node] : call.origin;
    const bool has_clusters = call.depth == 0 && !in_.clusters.empty();
    NodeRun run{.checked = &call.body->checked(),
                .node = node,
                .kernel = call.body->kernel(node),
                .step = {Cat(call.prefix, graph.name(node)), (*call.devices)[node],
                         std::move(waiting.controls)},
                .inputs = std::move(waiting.inputs),
                .cluster = has_clusters ? in_.clusters[node] : -1,
                .instance = iteration.id,
                .is_compiled = call.is_compiled || origin.is_on_cores};
    if (graph.inputs(node).empty() && call.entry >= 0) run.step.after.push_back(call.entry);
    if (origin.is_on_cores) {
      const std::vector<int>& cores = ReplicaOf(origin)->cores;
      run.cores = origin.core || in_.ignores_shardings ? std::vector{cores[origin.core.value_or(0)]}
                                                       : cores;
      run.step.device = run.cores[0];
    }
    absl::Status status = Dispatch(iteration, run, origin, waiting.live);
    if (status.ok()) status = trace_.CheckLimit();
    if (status.ok()) return status;
    status = WithContext(Cat(Quoted(run.step.name), " (", graph.op(node), ")"), status);
    return WithNodes(status, {std::string(run.step.name)});
  }

  // The value on one output, and dead values on the others.
  NodeResult PassOn(const NodeRun& run, const GraphValue& value, size_t output) {
    const size_t count = std::max<size_t>(run.signature().outputs.size(), output + 1);
    NodeResult result{GraphValues(count, {.is_dead = true})};
    result.outputs[output] = runner_.Forward(value, run.step);
    result.ends = result.outputs[output].after;
    return result;
  }

  // Its second output says which input was live.
  NodeResult Merge(const NodeRun& run, int live) {
    NodeResult result = PassOn(run, run.inputs.at(live), 0);
    const Step step{run.step.name, run.step.device, result.ends};
    result.outputs.at(1) = {{trace_.Source(step, *Tensor::Of<int32_t>({}, {live}))}};
    return result;
  }

  // Or a _SwitchN. An index that is out of range takes the last output.
  absl::StatusOr<NodeResult> Switch(NodeRun& run) {
    PODSIM_RETURN_IF_ERROR(CheckScalar(run.inputs.at(1)));
    PODSIM_ASSIGN_OR_RETURN(const int64_t index, Decide(run.inputs[1], run.step));
    const size_t last = std::max<size_t>(run.signature().outputs.size(), 1) - 1;
    return PassOn(run, run.inputs[0], std::min(static_cast<size_t>(index), last));
  }

  absl::Status Dispatch(Iteration& iteration, NodeRun& run, const Expansion::Origin& origin,
                        int live) {
    const Call& call = *iteration.call;
    const std::string_view op = PlainOp(run.op());
    const auto finish = [this, &iteration, node = run.node](const NodeResult& result) {
      return Finish(iteration, node, result);
    };
    const auto finish_if_ok = [&](const absl::StatusOr<NodeResult>& result) {
      return result.ok() ? finish(*result) : result.status();
    };

    const bool is_arg = run.node < std::ssize(call.args);
    if (is_arg) return finish(PassOn(run, call.args[run.node], 0));
    if (op == "Enter" || op == "Exit" || op == "NextIteration")
      return finish(PassOn(run, run.inputs.at(0), 0));
    if (op == "Switch" || op == "_SwitchN") return finish_if_ok(Switch(run));
    if (op == "Merge") return finish(Merge(run, live));
    if (call.depth == 0 && IsFedVariable(run.node))
      return finish_if_ok(runner_.Variable(run, &in_.feeds.at({run.node, 0})));
    if (GraphCollectives::Takes(op)) return collectives_.Arrive(run, ReplicaOf(origin), finish);

    const Callees callees =
        run.kernel != nullptr ? Callees() : Callees::Of(run.graph(), run.node, in_.checked.graph());
    if (callees.kind != Callees::Kind::kNone)
      return CallFunctions(run, callees,
                           {run.step, call.depth + 1, origin, finish, call.is_compiled});
    if (call.is_compiled) PODSIM_RETURN_IF_ERROR(CheckCompilable(run));
    return finish_if_ok(runner_.Run(run));
  }

  // Of a call, an If, a Case or a While.
  absl::Status CallFunctions(const NodeRun& run, const Callees& callees, Caller caller) {
    if (callees.functions.empty() || std::ssize(run.inputs) < callees.first_arg())
      return Refuse(Reason::kInvalidTensor, "it has no function to call");
    const bool must_compile = run.attrs().Flag("_XlaMustCompile").value_or(false);
    if (must_compile && !caller.origin.is_on_cores)
      PODSIM_RETURN_IF_ERROR(CheckLocalVariables(run, runner_.variables(), in_.topology));
    caller.is_compiled |= must_compile;
    if (callees.kind == Callees::Kind::kLoop) return Loop(callees, caller, run.inputs);

    size_t choice = 0;
    if (callees.kind == Callees::Kind::kBranch) {
      if (run.op().ends_with("Case")) PODSIM_RETURN_IF_ERROR(CheckScalar(run.inputs[0]));
      PODSIM_ASSIGN_OR_RETURN(const int64_t selector, Decide(run.inputs[0], caller.step));
      // An If has its true branch first, and a Case takes its last for an index out of range.
      choice = static_cast<size_t>(selector);
      if (run.op().ends_with("If")) choice = selector != 0 ? 0 : 1;
      choice = std::min(choice, callees.functions.size() - 1);
    }
    return Invoke(callees.functions[choice], caller,
                  {run.inputs.begin() + callees.first_arg(), run.inputs.end()});
  }

  // The number that a condition stands for. The step then follows the value.
  absl::StatusOr<int64_t> Decide(const GraphValue& value, Step& step) {
    if (value.pieces.empty()) return RefuseCondition(value);
    PODSIM_ASSIGN_OR_RETURN(const Piece piece, trace_.Fetch(value, step.device));
    const Tensor& data = piece.data;
    step.after.push_back(piece.op);
    // As in TensorFlow, a tensor with axes is true unless it is empty.
    if (!data.shape().empty()) return data.element_count() > 0 ? 1 : 0;
    if (!data.has_values()) return RefuseCondition(value);
    return CallKernel([&]() -> int64_t {
      return IntegersOf(IsFloat(data.dtype()) ? Convert(data, DType::kPred) : data)[0];
    });
  }

  absl::Status RefuseCondition(const GraphValue& value) const {
    constexpr std::string_view kProblem = "its condition has no value in this run";
    if (value.why_missing < 0) return Refuse(Reason::kUnsupported, kProblem, "; feed one");
    const MissingValues& cause = trace_.missing_values[value.why_missing];
    return Refuse(Reason::kUnsupported, kProblem, ", because of ", Quoted(cause.node), ": ",
                  cause.why);
  }

  // Calls the condition. Its end calls the body, and the body's end comes back here.
  absl::Status Loop(const Callees& callees, const Caller& caller, const GraphValues& values) {
    Caller test = caller;
    test.finish = [=, this](const NodeResult& verdict) {
      return RunBodyOrExit(callees, caller, values, verdict);
    };
    return Invoke(callees.functions[0], test, values);
  }

  absl::Status RunBodyOrExit(const Callees& callees, const Caller& caller,
                             const GraphValues& values, const NodeResult& verdict) {
    if (verdict.outputs.size() != 1)
      return Refuse(Reason::kInvalidTensor, "a loop's condition must give one tensor");
    Caller body = caller;
    body.step.after = verdict.ends;
    PODSIM_ASSIGN_OR_RETURN(const int64_t goes_on, Decide(verdict.outputs[0], body.step));
    if (goes_on == 0) {
      NodeResult result{values, {trace_.Mark(body.step)}};
      for (GraphValue& value : result.outputs) value.after = result.ends;
      return caller.finish(result);
    }
    body.finish = [=, this](const NodeResult& next) {
      Caller again = caller;
      again.step.after = next.ends;
      return Loop(callees, again, next.outputs);
    };
    return Invoke(callees.functions[1], body, values);
  }

  // As in TensorFlow, a function starts once all its args are there, and its results are there once
  // all of it has run.
  absl::Status Invoke(const std::string& name, const Caller& caller, GraphValues args) {
    if (caller.depth > limits::kNesting)
      return Refuse(Reason::kLimitExceeded, "calls nest deeper than the limit of ",
                    limits::kNesting);
    PODSIM_ASSIGN_OR_RETURN(const GraphFunction* function, functions_.Called(name));
    const FunctionGraph& def = function->def;
    if (std::ssize(args) != def.args)
      return Refuse(Reason::kInvalidTensor, Quoted(name), " takes ", Counted(def.args, "arg"),
                    ", and gets ", args.size());
    const std::vector<int>* devices = nullptr;
    if (caller.is_compiled) {
      devices = functions_.CompiledPlacementOf(name, caller.step.device);
    } else {
      PODSIM_ASSIGN_OR_RETURN(devices, functions_.PlacementOf(name, caller.step.device));
    }
    Step entry = caller.step;
    for (const GraphValue& arg : args) {
      for (const int op : OpsOf(arg)) entry.after.push_back(op);
    }
    const auto call = std::make_shared<Call>(Call{.body = &*function->body,
                                                  .devices = devices,
                                                  .prefix = Cat(caller.step.name, "/"),
                                                  .depth = caller.depth,
                                                  .origin = caller.origin,
                                                  .entry = trace_.Mark(entry),
                                                  .args = std::move(args),
                                                  .is_compiled = caller.is_compiled});
    for (const std::string& result : def.results) {
      const auto [node, output] = SplitInput(result);
      call->wanted.emplace_back(*def.graph.Find(node), output);
    }
    call->done = [this, caller](Call& ended) { return Return(caller, ended); };
    Begin(call);
    return EndIfIdle(*call);
  }

  absl::Status Return(const Caller& caller, Call& ended) {
    Step exit{caller.step.name, caller.step.device, ended.ends};
    exit.after.push_back(ended.entry);
    NodeResult result;
    for (size_t i = 0; i < ended.results.size(); ++i) {
      for (const int op : OpsOf(ended.results[i])) exit.after.push_back(op);
      if (ended.wanted[i].second == Graph::kControl) continue;
      if (!ended.has_result[i])
        return Refuse(Reason::kInvalidTensor, "result ", i, " of its function gets no value");
      result.outputs.push_back(std::move(ended.results[i]));
    }
    result.ends = {trace_.Mark(exit)};
    for (GraphValue& output : result.outputs) output.after = result.ends;
    // The iterations outlive the call, and must not keep its values.
    ended = {};
    return caller.finish(result);
  }

  const InterpreterInput& in_;
  Interpretation& out_;
  GraphTrace& trace_;
  GraphCompiles compiles_;
  GraphCollectives collectives_;
  NodeRunner runner_;
  GraphFunctions& functions_;
  std::deque<Iteration> iterations_;
  // Of the fetches, by node.
  std::multimap<int, size_t> wanted_nodes_;
  // Deeper calls first, then earlier iterations, and then the graph's order.
  std::priority_queue<std::array<int, 3>, std::vector<std::array<int, 3>>, std::greater<>> ready_;
};

}  // namespace

absl::StatusOr<Interpretation> Interpret(const InterpreterInput& input) {
  constexpr int64_t kOpsForEachNode = 16;
  const int64_t most_ops =
      std::max(limits::kGraphRunOps, kOpsForEachNode * int64_t{input.checked.graph().size()});
  Interpretation result{
      .trace = GraphTrace(most_ops),
      .functions = std::make_unique<GraphFunctions>(input.checked.graph(), input.topology,
                                                    input.options.place.soft_placement, most_ops)};
  PODSIM_RETURN_IF_ERROR(Interpreter(input, result).Run());
  return result;
}

}  // namespace podsim
