#include "podsim/sim/lowering/internal/hlo/emit.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "podsim/sim/base/internal/arithmetic.h"
#include "podsim/sim/base/internal/check.h"
#include "podsim/sim/base/internal/json_writer.h"
#include "podsim/sim/base/internal/text.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/kernels/cost.h"
#include "podsim/sim/kernels/internal/elements.h"
#include "podsim/sim/lowering/internal/hlo/exchanges.h"
#include "podsim/sim/lowering/internal/hlo/footprint.h"
#include "podsim/sim/lowering/internal/hlo/needed_values.h"
#include "podsim/sim/lowering/internal/hlo/primitives.h"
#include "podsim/sim/runtime/collective_spec.h"
#include "podsim/sim/runtime/internal/execution.h"
#include "podsim/sim/sharding/device_mesh.h"
#include "podsim/sim/topology/internal/default_network.h"

namespace podsim {
namespace {

using Kind = FlowNode::Kind;
using Code = Instruction::Kind;
constexpr int kNoSlot = ProgramCode::kNoSlot;

class Emitter {
 public:
  explicit Emitter(const EmitRequest& request)
      : in_(request), flow_(request.flow), code_(out_.code) {
    for (const bool is_needed : in_.is_needed)
      out_.slots.push_back(is_needed ? code_.slots++ : kNoSlot);
  }

  EmittedCode Run() && {
    AddRegion(flow_.main);
    ReleaseSlots();
    code_.tallies = static_cast<int>(out_.tallied.size());

    code_.locate = [&flow = flow_, origins = std::move(origins_)](int pc) {
      return PlaceOf(flow, *origins[pc]);
    };
    return std::move(out_);
  }

 private:
  int Next() const { return static_cast<int>(code_.instructions.size()); }

  int Add(const FlowNode& node, Instruction instruction) {
    code_.instructions.push_back(instruction);
    origins_.push_back(node.hlo);
    return Next() - 1;
  }

  int Tally(const FlowNode& node) {
    out_.tallied.push_back(&node);
    return static_cast<int>(out_.tallied.size()) - 1;
  }

  std::vector<int> Slots(const std::vector<int>& values) const {
    std::vector<int> slots;
    for (const int value : values) slots.push_back(out_.slots[value]);
    return slots;
  }

  bool IsAnyNeeded(const std::vector<int>& values) const {
    return std::any_of(values.begin(), values.end(),
                       [&](int value) { return in_.is_needed[value]; });
  }

  void AddStep(const FlowNode& node, ProgramCode::ValueStep step) {
    // In the engine's units of work, each of which takes about as long as an event.
    double work = 16 + (node.primitive.flops / (node.primitive.is_heavy ? 1024 : 32));
    for (const int output : step.apply ? node.outputs : std::vector<int>())
      work += static_cast<double>(flow_.type(output).element_count()) / 32;
    Add(node, {.kind = Code::kEvaluate,
               .operand = static_cast<int>(code_.value_steps.size()),
               .amount = SaturatingRound(std::min(work, 1e15))});
    code_.value_steps.push_back(std::move(step));
  }

  void AddMove(const FlowNode& node, const std::vector<int>& from, const std::vector<int>& to) {
    ProgramCode::ValueStep step;
    for (size_t i = 0; i < to.size(); ++i) {
      if (!in_.is_needed[to[i]]) continue;
      step.inputs.push_back(out_.slots[from[i]]);
      step.outputs.push_back(out_.slots[to[i]]);
    }
    if (!step.outputs.empty()) AddStep(node, std::move(step));
  }

  void AddRegion(const FlowRegion& region, bool is_fused = false) {
    for (const FlowNode& node : region.nodes) {
      if (node.kind <= Kind::kFusion && !is_fused) AddKernel(node);
      if (node.kind == Kind::kFusion) AddRegion(node.regions[0], /*is_fused=*/true);
      if (node.kind == Kind::kOp && IsAnyNeeded(node.outputs))
        AddStep(node, {Slots(node.inputs), Slots(node.outputs), node.primitive.apply});
      if (node.kind == Kind::kCollective) AddCollective(node);
      if (node.kind == Kind::kSend || node.kind == Kind::kReceive) AddMessage(node);
      if (node.kind == Kind::kWait) AddWait(node);
      if (node.kind == Kind::kLoop) AddLoop(node);
      if (node.kind == Kind::kBranch) AddBranch(node);
    }
  }

  void AddKernel(const FlowNode& node) {
    const std::optional<KernelCost> cost = CostOf(flow_, node);
    if (!cost) return;
    Add(node, {.kind = Code::kCompute, .operand = static_cast<int>(code_.kernels.size())});
    code_.kernels.push_back({std::string(node.hlo->name), *cost});
  }

  void AddCollective(const FlowNode& node) {
    CollectiveRequest request = RequestFor(flow_, node, in_.order);
    const auto [grouping, is_new] = groupings_.try_emplace(request.groups, code_.groupings.size());
    if (is_new) code_.groupings.push_back(request.groups);
    ProgramCode::CollectiveSite site{{std::move(request.spec), std::nullopt, request.bytes},
                                     node.exchange->channel,
                                     grouping->second};
    if (IsAnyNeeded(node.outputs)) {
      site.slot = code_.slots++;
      AddStep(node, {Slots(node.inputs), {site.slot}, node.exchange->pack});
      std::vector<int> moved =
          node.exchange->unpack_takes_operands ? Slots(node.inputs) : std::vector<int>();
      moved.insert(moved.begin(), site.slot);
      unpacks_[node.outputs[0]] = {moved, Slots(node.outputs), node.exchange->unpack};
    }
    Add(node, {.kind = Code::kCollective,
               .goes_on = node.handle != 0,
               .handle = node.handle,
               .operand = static_cast<int>(code_.collectives.size()),
               .tally = Tally(node)});
    code_.collectives.push_back(std::move(site));
    if (node.handle == 0) AddUnpacks(node, node.outputs);
  }

  void AddUnpacks(const FlowNode& node, const std::vector<int>& values) {
    for (const int value : values) {
      if (auto unpack = unpacks_.extract(value)) AddStep(node, std::move(unpack.mapped()));
    }
  }

  void AddWait(const FlowNode& node) {
    Add(node,
        {.kind = Code::kWait, .handle = node.handle == 0 ? Instruction::kEvery : node.handle});
    AddUnpacks(node, node.inputs);
  }

  void AddMessage(const FlowNode& node) {
    const bool is_send = node.kind == Kind::kSend;
    const int value = is_send ? node.inputs[0] : node.outputs[0];
    ProgramCode::MessageSite site{.slot = out_.slots[value]};
    for (const std::vector<int>& pair : node.exchange->groups) {
      const auto index = [&](bool source) {
        return *in_.topology.IndexOfId(in_.order[pair[source ? 0 : 1]]);
      };
      site.peers[index(is_send)] = index(!is_send);
    }
    if (!is_send && site.slot != kNoSlot) {
      // A device that no pair addresses gets zeros.
      const int mailbox = code_.slots++;
      AddStep(node, {{}, {mailbox}, [blank = BlanksOf(flow_, {value})[0]](const Tensors&) {
                       return Tensors{WithBytes(blank, RoomFor(blank))};
                     }});
      unpacks_[value] = {{mailbox}, {std::exchange(site.slot, mailbox)}};
    }
    Add(node, {.kind = is_send ? Code::kSend : Code::kReceive,
               .goes_on = true,
               .has_site = true,
               .handle = node.handle,
               .operand = static_cast<int>(code_.messages.size()),
               .detail = node.exchange->channel,
               .amount = BytesOf(flow_, node),
               .tally = Tally(node)});
    code_.messages.push_back(std::move(site));
  }

  int AddSwitch(const FlowNode& node, int selector) {
    const auto site = static_cast<int>(code_.switches.size());
    code_.switches.push_back({.slot = out_.slots[selector]});
    Add(node, {.kind = Code::kSwitch, .operand = site});
    return site;
  }

  void AddLoop(const FlowNode& node) {
    const FlowRegion& body = node.regions[1];
    AddMove(node, node.inputs, node.outputs);
    std::optional<int64_t> turns = Dictated(node, in_.options);
    if (!turns) turns = KnownTripCount(node);
    const int start = Next();
    int site = 0;
    if (turns) {
      Add(node, {.kind = Code::kRepeat, .amount = *turns});
    } else {
      AddRegion(node.regions[0]);
      site = AddSwitch(node, node.regions[0].results[0]);
      code_.switches[site].targets.push_back(Next());
    }
    AddRegion(body);
    AddMove(node, body.results, node.outputs);
    const int end = Add(node, {.kind = turns ? Code::kEndRepeat : Code::kJump, .operand = start});
    if (turns) {
      code_.instructions[start].operand = end;
      return;
    }
    code_.switches[site].targets.push_back(Next());
    const std::string way_out =
        Cat("\n  Give its count, as \"trip_counts\": {", JsonQuote(node.hlo->name),
            ": 10} or --trip-count ", node.hlo->name, "=10.");
    code_.switches[site].if_unknown =
        Refuse(Reason::kUnknownTripCount,
               "the loop's condition depends on values that this run does not have", way_out);
    code_.switches[site].if_endless =
        Refuse(Reason::kLimitExceeded, PlaceOf(flow_, *node.hlo),
               ": the loop has not ended within the limit of ", limits::kWork, " events", way_out);
  }

  // Without a value to decide by, the run goes on after the switch, into the costliest branch.
  void AddBranch(const FlowNode& node) {
    if (const std::optional<int64_t> chosen = Dictated(node, in_.options)) {
      AddRegion(node.regions[*chosen]);
      return;
    }
    const int site = AddSwitch(node, node.inputs[0]);
    const int guess = Add(node, {.kind = Code::kJump, .tally = Tally(node)});
    std::vector<int> exits;
    for (const FlowRegion& region : node.regions) {
      code_.switches[site].targets.push_back(Next());
      AddRegion(region);
      AddMove(node, region.results, node.outputs);
      exits.push_back(Add(node, {.kind = Code::kJump}));
    }
    for (const int exit : exits) code_.instructions[exit].operand = Next();
    code_.instructions[guess].operand = code_.switches[site].targets[CostliestBranch(flow_, node)];
    // What a guessed branch computes is not the true value.
    for (const int slot : Slots(node.outputs)) {
      if (slot != kNoSlot)
        AddStep(node, {{slot, out_.slots[node.inputs[0]]}, {slot}, [](const Tensors& in) {
                         return Tensors{in[0]};
                       }});
    }
  }

  // Computations are closed, and a loop writes all that it carries in each turn. So the last step
  // in the code that reads a slot is the last to need what is in it.
  void ReleaseSlots() {
    std::vector<bool> is_read_later(code_.slots);
    const auto read = [&](int slot) {
      const bool is_last = slot != kNoSlot && !is_read_later[slot];
      if (is_last) is_read_later[slot] = true;
      return is_last;
    };
    read(out_.slots[Dataflow::kPosition]);
    for (const int result : flow_.main.results) read(out_.slots[result]);
    for (int pc = Next(); pc-- > 0;) {
      const Instruction& op = code_.instructions[pc];
      if (op.kind == Code::kSwitch) read(code_.switches[op.operand].slot);
      if (op.kind == Code::kSend) read(code_.messages[op.operand].slot);
      if (op.kind != Code::kEvaluate) continue;
      ProgramCode::ValueStep& step = code_.value_steps[op.operand];
      std::copy_if(step.inputs.begin(), step.inputs.end(), std::back_inserter(step.released), read);
    }
  }

  const EmitRequest& in_;
  const Dataflow& flow_;
  EmittedCode out_;
  ProgramCode& code_;
  std::vector<const HloInstruction*> origins_;
  std::map<DeviceGroups, int> groupings_;
  // By an exchange's first result: what turns a moved tensor into results, once it has come.
  std::map<int, ProgramCode::ValueStep> unpacks_;
};

double WeightOf(const Dataflow& flow, const FlowRegion& region) {
  double weight = 0;
  for (const FlowNode& node : region.nodes) {
    if (const auto cost = node.kind <= Kind::kFusion ? CostOf(flow, node) : std::nullopt)
      weight += cost->flops + static_cast<double>(cost->bytes);
    if (node.kind == Kind::kCollective) weight += static_cast<double>(BytesOf(flow, node));
    if (node.kind == Kind::kLoop)
      weight +=
          static_cast<double>(KnownTripCount(node).value_or(1)) * WeightOf(flow, node.regions[1]);
    double most = 0;
    for (size_t i = 0; node.kind == Kind::kBranch && i < node.regions.size(); ++i)
      most = std::max(most, WeightOf(flow, node.regions[i]));
    weight += most;
  }
  return weight;
}

}  // namespace

EmittedCode Emit(const EmitRequest& request) { return Emitter(request).Run(); }

CollectiveRequest RequestFor(const Dataflow& flow, const FlowNode& exchange,
                             const std::vector<int>& order) {
  CollectiveRequest request{
      exchange.exchange->spec, exchange.exchange->groups, {}, BytesOf(flow, exchange)};
  for (std::vector<int>& group : request.groups) {
    for (int& member : group) member = order[member];
  }
  if (exchange.kind == Kind::kCollective && request.spec.op != CollectiveOp::kCollectivePermute)
    return request;
  request.spec.op = CollectiveOp::kCollectivePermute;
  for (const std::vector<int>& pair : request.groups)
    request.spec.pairs.emplace_back(pair[0], pair[1]);
  request.groups = {order};
  return request;
}

int CostliestBranch(const Dataflow& flow, const FlowNode& branch) {
  std::vector<double> weights;
  for (const FlowRegion& region : branch.regions) weights.push_back(WeightOf(flow, region));
  return static_cast<int>(std::max_element(weights.begin(), weights.end()) - weights.begin());
}

std::string PlaceOf(const Dataflow& flow, const HloInstruction& op) {
  const std::string source = flow.module->SourceOf(op);
  return Cat(op.name, " (line ", op.line, source.empty() ? "" : ", from ", source, ")");
}

}  // namespace podsim
