#include "podsim/sim/lowering/tf_interpreter/trace_code.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <tuple>
#include <utility>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/engine/core/picos.h"
#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/runtime/code/assembler.h"

namespace podsim {
namespace {

using Kind = TraceOp::Kind;
using instr::kNoSlot;

class Writer {
 public:
  Writer(const GraphTrace& trace, Cluster& cluster)
      : trace_(trace),
        cluster_(cluster),

        uses_(trace.tensors.size()),
        is_allocated_(trace.tensors.size()),
        handles_(trace.ops.size()) {
    out_.slots.assign(trace.tensors.size(), kNoSlot);
    out_.kernel_before.assign(trace.ops.size(), -1);
    for (size_t op = 0; op < trace.ops.size(); ++op) assembler_.NewTally();
    for (int index = 0; index < cluster.topology().device_count(); ++index) {
      DeviceCode& device = devices_.emplace_back();
      device.receives = assembler_.NewSection();
      device.instructions = assembler_.NewSection();
      assembler_.Assign(index, device.receives, device.instructions);
    }
  }

  TraceCode Run(const std::vector<int>& kept, const std::vector<int>& held) && {
    GiveSlots(kept);
    FindSignals();
    for (const int tensor : held) ++uses_[trace_.tensors[tensor].buffer];

    for (const TraceOp& op : trace_.ops) {
      for (const Numbers* tensors : {&op.inputs, &op.outputs}) {
        for (const int tensor : *tensors) ++uses_[trace_.tensors[tensor].buffer];
      }
    }
    for (const int op : Order()) Write(op);
    for (const DeviceCode& device : devices_) assembler_.ReserveSlots(device.slots);
    const auto describe = [&trace = trace_](int op) { return Quoted(trace.ops[op].name); };
    out_.code = std::move(assembler_).Finish(cluster_.topology().device_count(), describe);
    return std::move(out_);
  }

 private:
  struct DeviceCode {
    // As in TensorFlow, every recv is posted at the start.
    Assembler::Section receives{};
    Assembler::Section instructions{};
    int slots = 0;
    int last_kernel = -1;
  };

  int DeviceOf(int tensor) const { return trace_.tensors[tensor].device; }

  // Only the tensors that a kept one is computed from get a slot, and so values.
  void GiveSlots(const std::vector<int>& kept) {
    const auto give = [&](int tensor) {
      if (!trace_.tensors[tensor].has_values || out_.slots[tensor] != kNoSlot) return;
      int& slots = devices_[DeviceOf(tensor)].slots;
      out_.slots[tensor] = slots;
      ++slots;
    };
    for (const int tensor : kept) give(tensor);
    reads_.resize(trace_.tensors.size());
    for (const int tensor : kept) ++reads_[tensor];
    for (const TraceOp& op : std::views::reverse(trace_.ops)) {
      if (!NeedsValues(op)) continue;
      for (const int tensor : op.outputs) give(tensor);
      for (const int tensor : ReadInputs(op)) {
        give(tensor);
        ++reads_[tensor];
      }
    }
  }

  bool NeedsValues(const TraceOp& op) const {
    return std::any_of(op.outputs.begin(), op.outputs.end(),
                       [&](int tensor) { return out_.slots[tensor] != kNoSlot; });
  }

  // An op whose values come from shapes alone reads none.
  Numbers ReadInputs(const TraceOp& op) const {
    return std::all_of(op.inputs.begin(), op.inputs.end(),
                       [&](int tensor) { return trace_.tensors[tensor].has_values; })
               ? op.inputs
               : Numbers();
  }

  // By the time at which each op could start if no device or link were ever busy.
  std::vector<int> Order() const {
    // Only the order rests on these two figures.
    constexpr Picos kLatency = 5'000'000;
    constexpr Picos kPicosAByte = 40;
    std::vector<Picos> starts(trace_.ops.size());
    std::vector<Picos> ends(trace_.ops.size());
    for (size_t i = 0; i < ends.size(); ++i) {
      const TraceOp& op = trace_.ops[i];
      for (const Numbers* earlier : {&op.after, &op.follows}) {
        for (const int other : *earlier) starts[i] = std::max(starts[i], ends[other]);
      }
      Picos time =
          op.cost.is_kernel()
              ? cluster_.cost_model().TimeOf(CostOf(op), cluster_.device(op.device).spec()).count()
              : 0;
      if (op.kind != Kind::kCompute)
        time = SaturatingAdd(
            kLatency,
            SaturatingMultiply(trace_.tensors[op.outputs[0]].type.byte_size(), kPicosAByte));
      ends[i] = Later(starts[i], time);
    }
    std::vector<int> order = CountUp(std::ssize(ends));
    // What takes no time goes before a kernel that would hold it up. It cannot depend on that one.
    const auto key = [&](int op) {
      return std::tuple(starts[op], trace_.ops[op].cost.is_kernel() && ends[op] > starts[op], op);
    };
    std::sort(order.begin(), order.end(), [&](int a, int b) { return key(a) < key(b); });
    return order;
  }

  KernelCost CostOf(const TraceOp& op) const {
    KernelCost cost = op.cost.Unpack();
    if (!cluster_.cost_model().reads_signatures()) return cost;
    OpSignature signature{.op = std::string(op.type)};
    for (const int tensor : op.inputs) signature.operands.push_back(trace_.tensors[tensor].type);
    for (const int tensor : op.outputs) signature.results.push_back(trace_.tensors[tensor].type);
    cost.signature = std::make_shared<const OpSignature>(std::move(signature));
    return cost;
  }

  Assembler::Section SectionOf(int device) const { return devices_[device].instructions; }

  int NewHandle() {
    ++last_handle_;
    return last_handle_;
  }

  // Returns the handle that the receiver waits for, which is the message's channel too.
  int Message(int op, int from, int to, int64_t bytes, int tally = instr::kNoTally,
              int from_slot = kNoSlot, int to_slot = kNoSlot) {
    const int handle = NewHandle();
    const instr::Message sent{.bytes = bytes,
                              .peer = instr::FixedPeer{to},
                              .channel = handle,
                              .slot = to_slot == kNoSlot ? kNoSlot : from_slot};
    const instr::Message received{
        .bytes = bytes, .peer = instr::FixedPeer{from}, .channel = handle, .slot = to_slot};
    assembler_.Add(SectionOf(from), {.origin = op, .handle = kSends, .goes_on = true},
                   instr::Send{sent});
    assembler_.Add(devices_[to].receives,
                   {.origin = op, .handle = handle, .tally = tally, .goes_on = true},
                   instr::Receive{received});
    return handle;
  }

  // The device on which an op is known to have ended, once its handle has been waited for.
  int EndsOn(int op) const {
    return trace_.ops[op].kind == Kind::kTransfer ? DeviceOf(trace_.ops[op].outputs[0])
                                                  : trace_.ops[op].device;
  }

  void Await(int device, int op, int earlier) {
    const TraceOp& other = trace_.ops[earlier];
    if (other.kind == Kind::kCollective || EndsOn(earlier) == device) {
      if (other.kind == Kind::kCompute) return;
      assembler_.Add(SectionOf(device), {.origin = op, .handle = handles_[earlier]}, instr::Wait{});
      if (other.kind == Kind::kTransfer) Allocate(op, other.outputs[0], other.name);
      return;
    }
    assembler_.Add(SectionOf(device), {.origin = op, .handle = signals_.at({earlier, device})},
                   instr::Wait{});
  }

  // A control edge between devices is a message of no bytes.
  void Signal(int op) {
    for (auto signal = signals_.lower_bound({op, 0});
         signal != signals_.end() && signal->first.first == op; ++signal) {
      Await(EndsOn(op), op, op);
      signal->second = Message(op, EndsOn(op), signal->first.second, 0);
    }
  }

  void FindSignals() {
    for (const TraceOp& op : trace_.ops) {
      for (const Numbers* earlier : {&op.after, &op.follows}) {
        for (const int other : *earlier) {
          if (op.kind != Kind::kCollective && trace_.ops[other].kind != Kind::kCollective &&
              EndsOn(other) != op.device)
            signals_[{other, op.device}] = 0;
        }
      }
    }
  }

  void Allocate(int op, int tensor, const std::string& name) {
    const TraceTensor& own = trace_.tensors[tensor];
    if (is_allocated_[own.buffer] || uses_[own.buffer] == 0) return;
    is_allocated_[own.buffer] = true;
    const Allocation allocation{.name = name, .shape = own.type.shape(), .dtype = own.type.dtype()};
    assembler_.Allocate(SectionOf(own.device), {.origin = op}, allocation, NameOfBuffer(own));
  }

  // The name 0 is for buffers that have none.
  static int NameOfBuffer(const TraceTensor& tensor) { return tensor.buffer + 1; }

  void Release(int op, int tensor) {
    const TraceTensor& own = trace_.tensors[tensor];
    --uses_[own.buffer];
    if (uses_[own.buffer] == 0 && is_allocated_[own.buffer])
      assembler_.Add(SectionOf(own.device), {.origin = op}, instr::Free{NameOfBuffer(own)});
  }

  void Evaluate(int op, const Numbers& inputs, const Numbers& outputs, const ValueFunction& apply) {
    ProgramCode::ValueStep step{.apply = apply};
    for (const int tensor : inputs) {
      step.inputs.push_back(out_.slots[tensor]);
      --reads_[tensor];
      if (reads_[tensor] == 0) step.released.push_back(out_.slots[tensor]);
    }
    for (const int tensor : outputs) step.outputs.push_back(out_.slots[tensor]);
    assembler_.Evaluate(SectionOf(DeviceOf(outputs[0])), {.origin = op}, std::move(step));
  }

  void WriteCollective(int number) {
    const TraceOp& op = trace_.ops[number];
    std::vector<int> members;
    for (const int tensor : op.inputs) members.push_back(DeviceOf(tensor));
    const Assembler::Grouping grouping = assembler_.GroupingOf({members});
    handles_[number] = NewHandle();
    for (size_t i = 0; i < members.size(); ++i) {
      Allocate(number, op.outputs[i], op.name);
      if (NeedsValues(op)) Evaluate(number, {op.inputs[i]}, {op.outputs[i]}, nullptr);
      const instr::Context context{
          .origin = op.after[i], .handle = handles_[number], .tally = number, .goes_on = true};
      const CollectiveCall call{*op.spec, std::nullopt,
                                trace_.tensors[op.outputs[i]].type.byte_size()};
      assembler_.Collective(SectionOf(members[i]), context, call, grouping, /*channel=*/0,
                            out_.slots[op.outputs[i]]);
    }
  }

  void AwaitEarlier(int number) {
    const TraceOp& op = trace_.ops[number];
    for (const int earlier : op.after) Await(op.device, number, earlier);
    for (const int earlier : op.follows) Await(op.device, number, earlier);
  }

  void WriteTransfer(int number) {
    const TraceOp& op = trace_.ops[number];
    const int64_t bytes = trace_.tensors[op.inputs[0]].type.byte_size();
    handles_[number] = Message(number, op.device, EndsOn(number), bytes, /*tally=*/number,
                               out_.slots[op.inputs[0]], out_.slots[op.outputs[0]]);
  }

  void WriteCompute(int number) {
    const TraceOp& op = trace_.ops[number];
    DeviceCode& device = devices_[op.device];
    for (const int tensor : op.outputs) Allocate(number, tensor, op.name);
    if (op.cost.is_kernel()) {
      assembler_.Compute(device.instructions, {.origin = number, .tally = number}, op.name,
                         CostOf(op));
      device.last_kernel = number;
    }
    if (NeedsValues(op)) Evaluate(number, ReadInputs(op), op.outputs, op.apply);
  }

  void Write(int number) {
    const TraceOp& op = trace_.ops[number];
    out_.kernel_before[number] = devices_[op.device].last_kernel;
    switch (op.kind) {
      case Kind::kCollective:
        WriteCollective(number);
        break;
      case Kind::kTransfer:
        AwaitEarlier(number);
        WriteTransfer(number);
        Signal(number);
        break;
      case Kind::kCompute:
        AwaitEarlier(number);
        WriteCompute(number);
        Signal(number);
        break;
    }
    for (const int tensor : op.inputs) Release(number, tensor);
    for (const int tensor : op.outputs) Release(number, tensor);
  }

  // The handle of every send, which only the program's end waits for.
  static constexpr int kSends = 1;

  const GraphTrace& trace_;
  Cluster& cluster_;
  TraceCode out_;
  Assembler assembler_{{.messages_are_plain_copies = true, .groups_by_index = true}};
  std::vector<DeviceCode> devices_;
  // By buffer: the ops that have yet to use it. By tensor: those that have yet to read its values.
  std::vector<int> uses_;
  std::vector<int> reads_;
  std::vector<bool> is_allocated_;
  // By transfer or collective.
  std::vector<int> handles_;
  // By op and waiting device: the handle.
  std::map<std::pair<int, int>, int> signals_;
  int last_handle_ = kSends;
};

}  // namespace

TraceCode WriteTraceCode(const GraphTrace& trace, Cluster& cluster, const std::vector<int>& kept,
                         const std::vector<int>& held) {
  return Writer(trace, cluster).Run(kept, held);
}

}  // namespace podsim
