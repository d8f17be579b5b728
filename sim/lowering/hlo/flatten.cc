// Turns a module's computations into a Dataflow. It walks the entry in order, and inlines each call
// where it stands. An instruction's result is the list of its arrays, the leaves of its type, so
// tuples and their elements only regroup numbers and leave no node. Loops, branches and fusions
// keep their bodies as regions. An asynchronous start becomes its work, and its done becomes waits.

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/hlo/syntax/attributes.h"
#include "podsim/sim/hlo/syntax/participants.h"
#include "podsim/sim/hlo/syntax/syntax.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/lowering/hlo/backend_config.h"
#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/lowering/hlo/exchanges.h"
#include "podsim/sim/lowering/hlo/inlined_size.h"
#include "podsim/sim/lowering/hlo/primitives.h"
#include "podsim/sim/lowering/hlo/spread_collectives.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/sharding/device_mesh.h"

namespace podsim {
namespace {

using Kind = FlowNode::Kind;
using Leaves = std::vector<int>;

const HloArray& PositionType() {
  static const HloArray kType{.element = "s32", .dtype = DType::kS32, .element_bits = 32};
  return kType;
}

// The element of an asynchronous op's tuple that is its result, or the whole.
const HloType* ResultInStart(std::string_view opcode, const HloType& type) {
  if (opcode == "all-reduce" && (type.elements.size() != 2 || !type.elements[0].is_tuple))
    return &type;
  const size_t element = opcode == "copy" ? 0 : 1;
  return element < type.elements.size() ? &type.elements[element] : nullptr;
}

Leaves Part(const Leaves& leaves, const HloType& whole, const HloType& part) {
  const auto first = leaves.begin() + (&part == &whole ? 0 : part.first_leaf);
  return {first, first + part.leaf_count};
}

// Whether the op, with all that it calls, is offloaded to the host's CPU.
bool IsOffloaded(const HloInstruction& op) {
  const auto is_host = [](std::optional<std::string_view> text) {
    return text && Unquoted(*text) == "host";
  };
  const std::string_view frontend = op.Find("frontend_attributes").value_or("");
  return is_host(op.Find("async_execution_thread")) ||
         is_host(TextAfter(frontend, "_xla_compute_type")) || HasHostDeviceType(op);
}

std::string_view WithoutSuffix(std::string_view opcode, std::string_view suffix) {
  return opcode.substr(0, opcode.size() - suffix.size());
}

// Appends the node, and returns its outputs.
Leaves AppendNode(FlowRegion& region, FlowNode node) {
  region.nodes.push_back(std::move(node));
  return region.nodes.back().outputs;
}

class Flattener {
 public:
  Flattener(const HloSyntax& module, int offered_devices) : module_(module) {
    flow_.module = &module;
    flow_.devices = HloDevices::Of(module, offered_devices);
    flow_.values = {{&PositionType()}};
    for (const HloComputation& computation : module.computations) {
      for (const HloInstruction& op : computation.instructions) {
        if (op.opcode == "send" || op.opcode == "recv")
          message_channels_.emplace(op.opcode, op.Find("channel_id").value_or(""));
        if (op.opcode.ends_with("-done") && !op.operands.empty())
          ended_nearby_.insert(&computation.instructions[op.operands[0]]);
      }
    }
  }

  Dataflow Run() && {
    std::vector<Leaves> arguments;
    flow_.parameter_ops = ParametersOf(module_.entry());
    for (const HloInstruction* op : flow_.parameter_ops) {
      const Leaves leaves = Fresh(*op, op->type);
      arguments.push_back(leaves);
      flow_.parameters.insert(flow_.parameters.end(), leaves.begin(), leaves.end());
    }
    flow_.main.results = Inline(module_.header, module_.entry(), arguments, flow_.main);
    return std::move(flow_);
  }

 private:
  // One instruction. For an asynchronous start, the opcode and the type are those of its work.
  struct Site {
    const HloInstruction& op;
    std::string_view opcode;
    const HloType& type;
    std::vector<Leaves> operands;
    FlowRegion& region;

    Leaves AllOperands() const {
      Leaves all;
      for (const Leaves& leaves : operands) all.insert(all.end(), leaves.begin(), leaves.end());
      return all;
    }
  };

  std::vector<const HloInstruction*> ParametersOf(const HloComputation& computation) const {
    std::vector<const HloInstruction*> parameters;
    for (const HloInstruction& op : computation.instructions) {
      if (op.opcode == "parameter") parameters.push_back(&op);
    }
    std::vector<const HloInstruction*> ordered(parameters.size());
    for (const HloInstruction* op : parameters) {
      const int64_t number = ParseInt(op->literal).value_or(-1);
      const bool is_free =
          number >= 0 && number < std::ssize(ordered) && ordered[number] == nullptr;
      if (!is_free) module_.Fail(*op, "parameters must be numbered from 0, each once");
      ordered[number] = op;
    }
    return ordered;
  }

  Leaves Fresh(const HloInstruction& op, const HloType& type) {
    std::vector<const HloArray*> arrays;
    type.AppendLeaves(arrays);
    Leaves leaves;
    for (const HloArray* array : arrays) {
      leaves.push_back(static_cast<int>(flow_.values.size()));
      flow_.values.push_back({array, &op});
    }
    return leaves;
  }

  void CheckType(const HloInstruction& op, const Leaves& leaves, const HloType& type) const {
    std::vector<const HloArray*> arrays;
    type.AppendLeaves(arrays);
    if (arrays.size() != leaves.size())
      module_.Fail(op, Cat("it gets ", Counted(std::ssize(leaves), "array"), " where its type has ",
                           arrays.size()));
    for (size_t i = 0; i < arrays.size(); ++i) {
      const HloArray& given = flow_.type(leaves[i]);
      const bool mixes_precisions =
          module_.compiler == "tpu" && IsFloat(given.dtype) && IsFloat(arrays[i]->dtype);
      const bool has_shape =
          given.dimensions == arrays[i]->dimensions || given.is_dynamic || arrays[i]->is_dynamic;
      if (has_shape && (given.element == arrays[i]->element || mixes_precisions)) continue;
      module_.Fail(
          op, Cat("it gets ", given.ToString(), " where its type has ", arrays[i]->ToString()));
    }
  }

  Leaves Inline(const HloInstruction& caller, const HloComputation& computation,
                const std::vector<Leaves>& arguments, FlowRegion& region) {
    ++depth_;
    if (depth_ > limits::kNesting)
      module_.Fail(caller, Cat("calls recur, or nest deeper than the limit of ", limits::kNesting));
    if (const size_t count = ParametersOf(computation).size(); count != arguments.size()) {
      module_.Fail(caller, Cat(Quoted(computation.name), " takes ",
                               Counted(static_cast<int64_t>(count), "parameter"), ", and gets ",
                               arguments.size()));
    }
    std::vector<Leaves> results;
    results.reserve(computation.instructions.size());
    for (const HloInstruction& op : computation.instructions) {
      Site site{op, op.opcode, op.type, {}, region};
      for (const int operand : op.operands) site.operands.push_back(results[operand]);
      const HloType* operand =
          op.operands.empty() ? nullptr : &computation.instructions[op.operands[0]].type;
      const bool was_on_host = is_on_host_;
      is_on_host_ = was_on_host || IsOffloaded(op);
      results.push_back(op.opcode == "parameter" ? arguments[*ParseInt(op.literal)]
                                                 : AddInstruction(site, operand));
      is_on_host_ = was_on_host;
      CheckType(op, results.back(), op.type);
    }
    --depth_;
    return results[computation.root];
  }

  Leaves AddInstruction(const Site& site, const HloType* operand) {
    const std::string_view opcode = site.opcode;
    if (opcode.ends_with("-start")) return AddStart(site);
    const bool is_done = opcode.ends_with("-done");
    const bool passes_on = opcode.ends_with("-update") || opcode == "opt-barrier" ||
                           opcode == "domain" || opcode == "add-dependency";
    if (!is_done && !passes_on && opcode != "get-tuple-element") return Add(site);
    if (operand == nullptr) module_.Fail(site.op, "it has no operand");
    if (passes_on) return site.operands[0];
    if (is_done) return AddDone(site, *operand);
    const int64_t index = HloAttributes(module_, site.op).Integer("index");
    if (index < 0 || index >= std::ssize(operand->elements))
      module_.Fail(site.op, Cat("its operand has no element ", index));
    return Part(site.operands[0], *operand, operand->elements[index]);
  }

  Leaves Add(const Site& site) {
    const std::string_view opcode = site.opcode;
    const HloAttributes attributes(module_, site.op);
    if (opcode == "tuple") return site.AllOperands();
    if (opcode == "while") return AddLoop(site);
    if (opcode == "conditional") return AddBranch(site);
    if (opcode == "call")
      return Inline(site.op, attributes.Computation("to_apply"), site.operands, site.region);
    if (opcode == "async" || (opcode == "fusion" && is_fused_))
      return Inline(site.op, attributes.Computation("calls"), site.operands, site.region);
    if (opcode == "fusion") return AddFusion(site);
    if ((opcode == "send" || opcode == "recv") && attributes.Pairs()) return AddMessage(site);
    FlowNode node{.hlo = &site.op,
                  .opcode = opcode,
                  .inputs = site.AllOperands(),
                  .outputs = Fresh(site.op, site.type),
                  .runs_on_host = is_on_host_};
    if (opcode == "partition-id" || opcode == "replica-id") node.inputs = {Dataflow::kPosition};
    const ScalarFunction function = site.op.Find("to_apply") ? FunctionOf(site) : ScalarFunction();
    ReadAliases(site, node.outputs, node);
    if (CollectiveOpcode(opcode).empty()) {
      node.primitive = BindPrimitive(flow_, node, function);
    } else {
      node.kind = Kind::kCollective;
      node.exchange =
          std::make_shared<Exchange>(BindCollective(flow_, node, function.combiner.plain));
    }
    return AppendNode(site.region, std::move(node));
  }

  // Its values are numbered apart, and leave no trace in the Dataflow.
  ScalarFunction FunctionOf(const Site& site) {
    const HloComputation& computation = HloAttributes(module_, site.op).Computation("to_apply");
    if (const auto known = functions_.find(&computation); known != functions_.end())
      return known->second;
    const auto first = static_cast<int>(flow_.values.size());
    std::vector<Leaves> arguments;
    for (const HloInstruction* op : ParametersOf(computation))
      arguments.push_back(Fresh(*op, op->type));
    const auto count = static_cast<int>(flow_.values.size()) - first;
    FlowRegion region;
    const bool was_fused = is_fused_;
    is_fused_ = true;
    region.results = Inline(site.op, computation, arguments, region);
    is_fused_ = was_fused;
    ScalarFunction function = MakeScalarFunction(flow_, std::move(region), first, count);
    flow_.values.resize(first);
    functions_[&computation] = function;
    return function;
  }

  Leaves AddFusion(const Site& site) {
    FlowNode node{.kind = Kind::kFusion,
                  .hlo = &site.op,
                  .opcode = site.opcode,
                  .inputs = site.AllOperands(),
                  .regions = {FlowRegion()},
                  .runs_on_host = is_on_host_};
    const auto first = static_cast<int>(flow_.values.size());
    is_fused_ = true;
    Leaves results = Inline(site.op, HloAttributes(module_, site.op).Computation("calls"),
                            site.operands, node.regions[0]);
    is_fused_ = false;
    CheckType(site.op, results, site.type);
    std::vector<const HloArray*> arrays;
    site.type.AppendLeaves(arrays);
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i] < first || flow_.values[results[i]].origin == &site.op) continue;
      // The fusion's own type says where the array is kept.
      if (arrays[i]->dtype == flow_.type(results[i]).dtype)
        flow_.values[results[i]].type = arrays[i];
      flow_.values[results[i]].origin = &site.op;
      node.outputs.push_back(results[i]);
    }
    ReadAliases(site, results, node);
    const std::string_view called = HloAttributes(module_, site.op).Computation("calls").name;
    if (called.starts_with("all-reduce-scatter")) KeepOnlyTheScatter(node);
    spread_collectives_.Join(node, called, flow_);
    site.region.nodes.push_back(std::move(node));
    return results;
  }

  // A TPU writes a reduce-scatter as a fusion of an all-reduce and a slice.
  static void KeepOnlyTheScatter(FlowNode& fusion) {
    for (FlowNode& node : fusion.regions[0].nodes) {
      if (node.opcode != "all-reduce" || node.exchange == nullptr) continue;
      node.opcode = "reduce-scatter";
      node.exchange = std::make_shared<Exchange>(Exchange{
          {.op = CollectiveOp::kReduceScatter}, node.exchange->groups, node.exchange->channel});
    }
  }

  Leaves AddLoop(const Site& site) {
    FlowNode node{.kind = Kind::kLoop,
                  .hlo = &site.op,
                  .opcode = site.opcode,
                  .inputs = site.AllOperands(),
                  .outputs = Fresh(site.op, site.type),
                  .trip_count = ReadTripCount(site.op)};
    CheckType(site.op, node.inputs, site.type);
    for (const char* key : {"condition", "body"}) {
      FlowRegion& region = node.regions.emplace_back();
      region.results =
          Inline(site.op, HloAttributes(module_, site.op).Computation(key), {node.outputs}, region);
    }
    CheckSelector(site, node.regions[0].results, DType::kPred);
    CheckType(site.op, node.regions[1].results, site.type);
    return AppendNode(site.region, std::move(node));
  }

  void CheckSelector(const Site& site, const Leaves& leaves, DType dtype) const {
    if (leaves.size() == 1 && flow_.type(leaves[0]).dimensions.empty() &&
        flow_.type(leaves[0]).dtype == dtype)
      return;
    module_.Fail(site.op, Cat("its condition must be one ", NameOf(dtype), "[]"));
  }

  Leaves AddBranch(const Site& site) {
    const HloAttributes attributes(module_, site.op);
    const bool is_indexed = site.op.Find("branch_computations").has_value();
    const std::vector<const HloComputation*> branches =
        is_indexed ? attributes.Computations("branch_computations")
                   : std::vector{&attributes.Computation("true_computation"),
                                 &attributes.Computation("false_computation")};
    if (site.operands.size() != branches.size() + 1)
      module_.Fail(site.op, "it needs a condition, and an operand for each branch");
    // Two branches in a list may be chosen by a pred too.
    const bool is_pred =
        site.operands[0].size() == 1 && flow_.type(site.operands[0][0]).dtype == DType::kPred;
    const bool takes_pred = !is_indexed || (is_pred && branches.size() == 2);
    CheckSelector(site, site.operands[0], takes_pred ? DType::kPred : DType::kS32);
    FlowNode node{.kind = Kind::kBranch,
                  .hlo = &site.op,
                  .opcode = site.opcode,
                  .inputs = site.AllOperands(),
                  .outputs = Fresh(site.op, site.type)};
    for (size_t i = 0; i < branches.size(); ++i) {
      FlowRegion& region = node.regions.emplace_back();
      region.results = Inline(site.op, *branches[i], {site.operands[i + 1]}, region);
      CheckType(site.op, region.results, site.type);
    }
    return AppendNode(site.region, std::move(node));
  }

  // A collective whose result another of the nodes reads stays as it is.
  void MakeAsynchronous(absl::Span<FlowNode> nodes, std::vector<FlowNode>& waits) {
    std::set<int> read;
    for (const FlowNode& node : nodes) read.insert(node.inputs.begin(), node.inputs.end());
    for (FlowNode& node : nodes) {
      if (node.kind == Kind::kFusion && nodes.size() == 1)
        MakeAsynchronous(absl::MakeSpan(node.regions[0].nodes), waits);
      const bool moves_data =
          node.exchange != nullptr && node.kind != Kind::kOp && node.kind != Kind::kWait;
      const auto is_read = [&](int output) { return read.contains(output); };
      if (!moves_data || std::ranges::any_of(node.outputs, is_read)) continue;
      if (node.handle == 0) node.handle = flow_.NewHandle();
      waits.push_back(WaitFor(node));
    }
  }

  // `output_to_operand_aliasing={{0}: (2, {})}`
  void ReadAliases(const Site& site, const Leaves& results, FlowNode& node) const {
    if (!site.op.Find("output_to_operand_aliasing")) return;
    HloScanner in = HloAttributes(module_, site.op).Scan("output_to_operand_aliasing");
    for (in.Expect("{"); !in.Take("}"); in.Take(",")) {
      in.Expect("{");
      const Shape output = in.IntegersUntil("}");
      for (const char* token : {":", "("}) in.Expect(token);
      const auto operand = static_cast<size_t>(in.Integer());
      for (const char* token : {",", "{"}) in.Expect(token);
      const bool is_whole = in.IntegersUntil("}").empty();
      in.Expect(")");
      const auto element = static_cast<size_t>(output.empty() ? 0 : output[0]);
      // One within a nested tuple keeps a buffer of its own.
      const bool is_flat =
          output.size() <= 1 && results.size() == std::max<size_t>(1, site.type.elements.size());
      const bool is_one_array =
          is_whole && operand < site.operands.size() && site.operands[operand].size() == 1;
      if (is_flat && is_one_array && element < results.size())
        node.in_place.emplace_back(results[element], site.operands[operand][0]);
    }
  }

  // Only the results in a start's tuple are ever written.
  Leaves AddStart(const Site& start) {
    const std::string_view opcode = WithoutSuffix(start.opcode, "-start");
    const HloType* type = ResultInStart(opcode, start.type);
    if (type == nullptr) module_.Fail(start.op, "its type has no result");
    const size_t nodes_before = start.region.nodes.size();
    const Leaves results = Add({start.op, opcode, *type, start.operands, start.region});
    CheckType(start.op, results, *type);
    // Work that moves no data is done in line. Its operands are kept until the done all the same.
    std::vector<FlowNode> waits = {{.kind = Kind::kWait,
                                    .hlo = &start.op,
                                    .opcode = opcode,
                                    .inputs = start.AllOperands(),
                                    .handle = flow_.NewHandle()}};
    const absl::Span<FlowNode> work = absl::MakeSpan(start.region.nodes).subspan(nodes_before);
    // A transfer to or from the host goes on beside later kernels.
    if (!work.empty() && work.back().is_op_or_fusion()) work.back().handle = waits[0].handle;
    MakeAsynchronous(work, waits);
    if (!results.empty()) waits_[results[0]] = std::move(waits);
    Leaves leaves = Fresh(start.op, start.type);
    std::copy(results.begin(), results.end(),
              leaves.begin() + (type == &start.type ? 0 : type->first_leaf));
    return leaves;
  }

  Leaves AddDone(const Site& site, const HloType& started) {
    const std::string_view opcode = WithoutSuffix(site.opcode, "-done");
    if (opcode == "send" || opcode == "recv") return AddMessageDone(site, opcode);
    const HloType* type = ResultInStart(opcode, started);
    if (type == nullptr) module_.Fail(site.op, "its operand is no asynchronous start");
    Leaves results = Part(site.operands[0], started, *type);
    const auto wait = results.empty() ? waits_.end() : waits_.find(results[0]);
    if (wait == waits_.end()) {
      // It started in an earlier turn of a loop.
      site.region.nodes.push_back(
          {.kind = Kind::kWait, .hlo = &site.op, .opcode = site.opcode, .inputs = results});
    } else {
      site.region.nodes.insert(site.region.nodes.end(), wait->second.begin(), wait->second.end());
    }
    return results;
  }

  // A done that is a turn of a loop later than its start is joined to it by their channel.
  int MessageHandle(const Site& site, std::string_view opcode) {
    if (ended_nearby_.contains(&site.op)) return flow_.NewHandle();
    const auto [entry, is_new] =
        message_handles_.try_emplace({opcode, site.op.Find("channel_id").value_or("")});
    if (is_new) entry->second = flow_.NewHandle();
    return entry->second;
  }

  Leaves AddMessage(const Site& site) {
    const bool is_send = site.opcode == "send";
    const HloAttributes attributes(module_, site.op);
    Leaves leaves = Fresh(site.op, site.type);
    if (site.type.elements.empty() || site.type.elements[0].is_tuple || site.AllOperands().empty())
      module_.Fail(site.op, "it needs one array and a token");
    if (is_send) CheckType(site.op, site.operands[0], site.type.elements[0]);
    Exchange exchange;
    if (const DeviceGroups pairs = *attributes.Pairs(); !pairs.empty())
      exchange.groups = flow_.devices.Positions(module_, site.op, pairs);
    // Where the two sides do not share their channel's number, they are matched in order.
    const std::string_view channel = site.op.Find("channel_id").value_or("");
    const bool has_other_side = message_channels_.contains({is_send ? "recv" : "send", channel});
    if (has_other_side) exchange.channel = static_cast<int>(attributes.Integer("channel_id", 0));
    FlowNode node{.kind = is_send ? Kind::kSend : Kind::kReceive,
                  .hlo = &site.op,
                  .opcode = site.opcode,
                  .exchange = std::make_shared<Exchange>(std::move(exchange)),
                  .handle = MessageHandle(site, site.opcode)};
    if (is_send) {
      node.inputs = site.operands[0];
    } else {
      node.outputs = {leaves[0]};
    }
    waits_[leaves[0]] = {WaitFor(node)};
    site.region.nodes.push_back(std::move(node));
    return leaves;
  }

  Leaves AddMessageDone(const Site& site, std::string_view opcode) {
    Leaves leaves = Fresh(site.op, site.type);
    const Leaves& started = site.operands[0];
    if (leaves.empty() || started.empty()) module_.Fail(site.op, "its operand is no send or recv");
    if (opcode == "recv") leaves[0] = started[0];
    const auto wait = waits_.find(started[0]);
    if (wait != waits_.end()) {
      site.region.nodes.push_back(wait->second.back());
    } else {
      site.region.nodes.push_back({.kind = Kind::kWait,
                                   .hlo = &site.op,
                                   .opcode = site.opcode,
                                   .inputs = {started[0]},
                                   .handle = MessageHandle(site, opcode)});
    }
    return leaves;
  }

  const HloSyntax& module_;
  Dataflow flow_;
  int depth_ = 0;
  bool is_fused_ = false;
  bool is_on_host_ = false;
  std::map<const HloComputation*, ScalarFunction> functions_;
  // By a start's first result.
  std::map<int, std::vector<FlowNode>> waits_;
  // Starts whose done is in their own computation.
  std::set<const HloInstruction*> ended_nearby_;
  SpreadCollectives spread_collectives_;
  // By opcode and channel.
  std::set<std::pair<std::string_view, std::string_view>> message_channels_;
  std::map<std::pair<std::string_view, std::string_view>, int> message_handles_;
};

}  // namespace

Dataflow Flatten(const HloSyntax& module, int offered_devices) {
  CheckInlinedSize(module);
  return Flattener(module, offered_devices).Run();
}

}  // namespace podsim
