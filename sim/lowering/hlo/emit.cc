#include "podsim/sim/lowering/hlo/emit.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/cost.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/lowering/hlo/exchanges.h"
#include "podsim/sim/lowering/hlo/kernel_costs.h"
#include "podsim/sim/lowering/hlo/needed_values.h"
#include "podsim/sim/lowering/hlo/primitives.h"
#include "podsim/sim/runtime/code/assembler.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {
namespace {

using Kind = FlowNode::Kind;
using Label = Assembler::Label;
using instr::kNoSlot;

// Every device runs the same instructions. A node becomes up to two things: what takes its time,
// such as a kernel or a collective, and an evaluation of its values if they are needed.
class Emitter {
 public:
  explicit Emitter(const EmitRequest& request)
      : in_(request), flow_(request.flow), topology_(request.cluster.topology()) {
    for (const bool is_needed : in_.is_needed)
      out_.slots.push_back(is_needed ? assembler_.NewSlot() : kNoSlot);
  }

  EmittedCode Run() && {
    AddRegion(flow_.main);
    // Computations are closed, and a loop writes all that it carries in each turn.
    std::vector<int> kept = Slots(flow_.main.results);
    kept.push_back(out_.slots[Dataflow::kPosition]);
    assembler_.ReleaseSlots(section_, kept);
    for (const int id : in_.order) assembler_.Assign(*topology_.IndexOfId(id), section_);
    auto describe = [&flow = flow_, origins = std::move(origins_)](int origin) {
      return PlaceOf(flow, *origins[origin]);
    };
    out_.code = std::move(assembler_).Finish(topology_.device_count(), std::move(describe));
    return std::move(out_);
  }

 private:
  instr::Context At(const FlowNode& node) {
    if (origins_.empty() || origins_.back() != node.hlo) origins_.push_back(node.hlo);
    return {.origin = static_cast<int>(origins_.size()) - 1};
  }

  instr::Context Tallied(const FlowNode& node) {
    instr::Context context = At(node);
    context.tally = assembler_.NewTally();
    out_.tallied.push_back(&node);
    return context;
  }

  std::vector<int> Slots(const std::vector<int>& values) const {
    std::vector<int> slots;
    for (const int value : values) slots.push_back(out_.slots[value]);
    return slots;
  }

  bool IsAnyNeeded(const std::vector<int>& values) const {
    return std::ranges::any_of(values, [&](int value) { return in_.is_needed[value]; });
  }

  // In the engine's units of work, each of which takes about as long as an event.
  int64_t WorkOf(const FlowNode& node, const ProgramCode::ValueStep& step) const {
    constexpr double kForEachStep = 16;
    constexpr double kElementsInAUnit = 32;
    constexpr double kHeavyFlopsInAUnit = 1024;
    constexpr double kMost = 1e15;
    double work =
        kForEachStep +
        (node.primitive.flops / (node.primitive.is_heavy ? kHeavyFlopsInAUnit : kElementsInAUnit));
    if (step.apply) {
      for (const int output : node.outputs)
        work += static_cast<double>(flow_.type(output).element_count()) / kElementsInAUnit;
    }
    return SaturatingRound(std::min(work, kMost));
  }

  void AddStep(const FlowNode& node, ProgramCode::ValueStep step) {
    const int64_t work = WorkOf(node, step);
    assembler_.Evaluate(section_, At(node), std::move(step), work);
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
      if (node.is_op_or_fusion() && !is_fused) AddKernel(node);
      switch (node.kind) {
        case Kind::kOp:
          if (IsAnyNeeded(node.outputs))
            AddStep(node, {Slots(node.inputs), Slots(node.outputs), node.primitive.apply});
          break;
        case Kind::kFusion:
          AddRegion(node.regions[0], /*is_fused=*/true);
          break;
        case Kind::kCollective:
          AddCollective(node);
          break;
        case Kind::kSend:
        case Kind::kReceive:
          AddMessage(node);
          break;
        case Kind::kWait:
          AddWait(node);
          break;
        case Kind::kLoop:
          AddLoop(node);
          break;
        case Kind::kBranch:
          AddBranch(node);
          break;
      }
    }
  }

  void AddKernel(const FlowNode& node) {
    if (node.host_transfer) {
      AddHostTransfer(node);
      if (!IsHeavy(node)) return;
    }
    const std::optional<KernelCost> cost = CostForModel(flow_, node, in_.cluster.cost_model());
    if (!cost) return;
    const instr::Context context = ModelFlopsOf(node) > 0 ? Tallied(node) : At(node);
    assembler_.Compute(section_, context, std::string(node.hlo->name), *cost);
  }

  void AddHostTransfer(const FlowNode& node) {
    if (!hosts_) {
      absl::flat_hash_map<int, int> hosts;
      for (const int id : in_.order) {
        const int device = *topology_.IndexOfId(id);
        hosts[device] = topology_.HostCpuOf(device).value();
      }
      hosts_ = assembler_.PeerTable(std::move(hosts));
    }
    const instr::Message message{
        .bytes = node.host_transfer->bytes, .peer = *hosts_, .is_one_sided = true};
    instr::Context context = At(node);
    context.handle = node.handle;
    context.goes_on = node.handle != instr::kBlocking;
    if (node.host_transfer->is_to_host) {
      assembler_.Add(section_, context, instr::Send{message});
    } else {
      assembler_.Add(section_, context, instr::Receive{message});
    }
  }

  void AddCollective(const FlowNode& node) {
    const Exchange& exchange = *node.exchange;
    int slot = kNoSlot;
    if (IsAnyNeeded(node.outputs)) {
      slot = assembler_.NewSlot();
      AddStep(node, {Slots(node.inputs), {slot}, exchange.pack});
      std::vector<int> moved =
          exchange.unpack_takes_operands ? Slots(node.inputs) : std::vector<int>();
      moved.insert(moved.begin(), slot);
      unpacks_[node.outputs[0]] = {moved, Slots(node.outputs), exchange.unpack};
    }
    instr::Context context = Tallied(node);
    context.handle = node.handle;
    context.goes_on = node.handle != instr::kBlocking;
    CollectiveRequest request = RequestFor(flow_, node, in_.order);
    assembler_.Collective(section_, context, {std::move(request.spec), std::nullopt, request.bytes},
                          assembler_.GroupingOf(request.groups), exchange.channel, slot);
    if (!context.goes_on) AddUnpacks(node, node.outputs);
  }

  void AddUnpacks(const FlowNode& node, const std::vector<int>& values) {
    for (const int value : values) {
      if (auto unpack = unpacks_.extract(value)) AddStep(node, std::move(unpack.mapped()));
    }
  }

  void AddWait(const FlowNode& node) {
    instr::Context context = At(node);
    context.handle = node.handle == 0 ? instr::kEveryHandle : node.handle;
    assembler_.Add(section_, context, instr::Wait{});
    AddUnpacks(node, node.inputs);
  }

  instr::Peer PeersOf(const FlowNode& node) {
    absl::flat_hash_map<int, int> peers;
    for (const std::vector<int>& pair : node.exchange->groups) {
      const int source = *topology_.IndexOfId(in_.order[pair[0]]);
      const int target = *topology_.IndexOfId(in_.order[pair[1]]);
      if (node.kind == Kind::kSend) {
        peers[source] = target;
      } else {
        peers[target] = source;
      }
    }
    return assembler_.PeerTable(std::move(peers));
  }

  void AddMessage(const FlowNode& node) {
    const bool is_send = node.kind == Kind::kSend;
    const int value = is_send ? node.inputs[0] : node.outputs[0];
    instr::Message message{.bytes = BytesOf(flow_, node),
                           .peer = PeersOf(node),
                           .channel = node.exchange->channel,
                           .slot = out_.slots[value]};
    if (!is_send && message.slot != kNoSlot) {
      // A device that no pair addresses gets zeros.
      const int mailbox = assembler_.NewSlot();
      const auto zeros = [blank = BlanksOf(flow_, {value})[0]](const Tensors&) {
        return Tensors{WithBytes(blank, RoomFor(blank))};
      };
      AddStep(node, {{}, {mailbox}, zeros});
      unpacks_[value] = {{mailbox}, {message.slot}};
      message.slot = mailbox;
    }
    instr::Context context = Tallied(node);
    context.handle = node.handle;
    context.goes_on = true;
    if (is_send) {
      assembler_.Add(section_, context, instr::Send{message});
    } else {
      assembler_.Add(section_, context, instr::Receive{message});
    }
  }

  void AddLoop(const FlowNode& node) {
    AddMove(node, node.inputs, node.outputs);
    std::optional<int64_t> turns = UserChoice(node, in_.options);
    if (!turns) turns = node.trip_count;
    if (!turns) {
      AddTestedLoop(node);
      return;
    }
    assembler_.BeginRepeat(section_, At(node), *turns);
    AddLoopBody(node);
    assembler_.EndRepeat(section_, At(node));
  }

  void AddLoopBody(const FlowNode& node) {
    const FlowRegion& body = node.regions[1];
    AddRegion(body);
    AddMove(node, body.results, node.outputs);
  }

  void AddTestedLoop(const FlowNode& node) {
    const FlowRegion& condition = node.regions[0];
    const std::string way_out =
        Cat("\n  Give its count, as \"trip_counts\": {", JsonQuote(node.hlo->name),
            ": 10} or --trip-count ", node.hlo->name, "=10.");
    ProgramCode::SwitchSite site{
        .slot = out_.slots[condition.results[0]],
        .if_unknown =
            Refuse(Reason::kUnknownTripCount,
                   "the loop's condition depends on values that this run does not have", way_out),
        .if_endless = Refuse(Reason::kLimitExceeded, PlaceOf(flow_, *node.hlo),
                             ": the loop has not ended within the limit of ", limits::kWork,
                             " events", way_out)};
    const Label test = assembler_.NewLabel();
    const Label body = assembler_.NewLabel();
    const Label exit = assembler_.NewLabel();
    assembler_.Bind(test, section_);
    AddRegion(condition);
    if (in_.guesses_loops) site.if_unknown = absl::OkStatus();
    assembler_.Switch(section_, At(node), site, {body, exit});
    if (in_.guesses_loops) {
      AddLoopBody(node);
      // One turn does not give the true results.
      const auto unknown = [blanks = BlanksOf(flow_, node.outputs)](const Tensors&) {
        return blanks;
      };
      if (IsAnyNeeded(node.outputs)) AddStep(node, {{}, Slots(node.outputs), unknown});
      assembler_.Jump(section_, Tallied(node), exit);
    }
    assembler_.Bind(body, section_);
    AddLoopBody(node);
    assembler_.Jump(section_, At(node), test);
    assembler_.Bind(exit, section_);
  }

  // Without a value to decide by, the run goes on after the switch, into the costliest branch.
  void AddBranch(const FlowNode& node) {
    if (const std::optional<int64_t> chosen = UserChoice(node, in_.options)) {
      AddRegion(node.regions[*chosen]);
      return;
    }
    std::vector<Label> branches(node.regions.size());
    std::ranges::generate(branches, [&] { return assembler_.NewLabel(); });
    const Label exit = assembler_.NewLabel();
    const int selector = out_.slots[node.inputs[0]];
    assembler_.Switch(section_, At(node), {.slot = selector}, branches);
    assembler_.Jump(section_, Tallied(node), branches[CostliestBranch(flow_, node)]);
    for (size_t i = 0; i < branches.size(); ++i) {
      assembler_.Bind(branches[i], section_);
      AddRegion(node.regions[i]);
      AddMove(node, node.regions[i].results, node.outputs);
      assembler_.Jump(section_, At(node), exit);
    }
    assembler_.Bind(exit, section_);
    // What a guessed branch computes is not the true value, so a result keeps its value only if the
    // selector has one.
    const auto first = [](const Tensors& inputs) { return Tensors{inputs[0]}; };
    for (const int slot : Slots(node.outputs)) {
      if (slot != kNoSlot) AddStep(node, {{slot, selector}, {slot}, first});
    }
  }

  const EmitRequest& in_;
  const Dataflow& flow_;
  const Topology& topology_;
  EmittedCode out_;
  Assembler assembler_{ProgramCode::Dialect()};
  Assembler::Section section_ = assembler_.NewSection();
  std::vector<const HloInstruction*> origins_;
  // Each device's host, once a transfer needs it.
  std::optional<instr::Peer> hosts_;
  // By an exchange's first result: what turns a moved tensor into results, once it has come.
  std::map<int, ProgramCode::ValueStep> unpacks_;
};

}  // namespace

EmittedCode Emit(const EmitRequest& request) { return Emitter(request).Run(); }

std::string PlaceOf(const Dataflow& flow, const HloInstruction& op) {
  const std::string source = flow.module->SourceOf(op);
  return Cat(op.name, " (line ", op.line, source.empty() ? "" : ", from ", source, ")");
}

}  // namespace podsim
