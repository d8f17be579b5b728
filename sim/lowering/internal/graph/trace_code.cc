#include "podsim/sim/lowering/internal/graph/trace_code.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "podsim/sim/base/internal/arithmetic.h"
#include "podsim/sim/base/internal/text.h"
#include "podsim/sim/engine/internal/picos.h"
#include "podsim/sim/lowering/internal/hlo/dataflow.h"
#include "podsim/sim/model/internal/indexing.h"
#include "podsim/sim/topology/internal/gpu_host.h"

namespace podsim {
namespace {

using Code = Instruction::Kind;
using Kind = TraceOp::Kind;
constexpr int kNoSlot = ProgramCode::kNoSlot;

class Writer {
 public:
  Writer(const GraphTrace& trace, Cluster& cluster)
      : trace_(trace),
        cluster_(cluster),
        code_(out_.code),
        devices_(cluster.topology().device_count()),
        uses_(trace.tensors.size()),
        is_allocated_(trace.tensors.size()),
        handles_(trace.ops.size()) {
    out_.slots.assign(trace.tensors.size(), kNoSlot);
    out_.kernel_before.assign(trace.ops.size(), -1);
    code_.groups_by_index = true;
    code_.messages_are_plain_copies = true;
    code_.tallies = static_cast<int>(trace.ops.size());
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
    std::vector<int> origins;
    for (DeviceCode& device : devices_) {
      const auto begin = static_cast<int>(code_.instructions.size());
      for (const std::vector<Instruction>* part : {&device.receives, &device.instructions}) {
        for (const Instruction& instruction : *part) code_.instructions.push_back(instruction);
      }
      code_.stretches.push_back({begin, static_cast<int>(code_.instructions.size())});
      code_.slots = std::max(code_.slots, device.slots);
      device = {};
    }
    for (const Instruction& instruction : code_.instructions)
      origins.push_back(instruction.position);
    code_.locate = [&trace = trace_, origins = std::move(origins)](int pc) {
      return Quoted(trace.ops[origins[pc]].name);
    };
    return std::move(out_);
  }

 private:
  struct DeviceCode {
    // As in TensorFlow, every recv is posted at the start.
    std::vector<Instruction> receives;
    std::vector<Instruction> instructions;
    int slots = 0;
    int last_kernel = -1;
  };

  int DeviceOf(int tensor) const { return trace_.tensors[tensor].device; }

  void GiveSlots(const std::vector<int>& kept) {
    const auto give = [&](int tensor) {
      if (trace_.tensors[tensor].has_values && out_.slots[tensor] == kNoSlot)
        out_.slots[tensor] = devices_[DeviceOf(tensor)].slots++;
    };
    for (const int tensor : kept) give(tensor);
    reads_.resize(trace_.tensors.size());
    for (const int tensor : kept) ++reads_[tensor];
    for (size_t number = trace_.ops.size(); number-- > 0;) {
      const TraceOp& op = trace_.ops[number];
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
      Picos time = op.cost ? op.cost->On(cluster_.device(op.device).spec().figures).count() : 0;
      if (op.kind != Kind::kCompute)
        time = SaturatingAdd(
            kLatency,
            SaturatingMultiply(trace_.tensors[op.outputs[0]].type.byte_size(), kPicosAByte));
      ends[i] = Later(starts[i], time);
    }
    std::vector<int> order = CountUp(std::ssize(ends));
    // What takes no time goes before a kernel that would hold it up. It cannot depend on that one.
    const auto key = [&](int op) {
      return std::tuple(starts[op], trace_.ops[op].cost && ends[op] > starts[op], op);
    };
    std::sort(order.begin(), order.end(), [&](int a, int b) { return key(a) < key(b); });
    return order;
  }

  void Add(int device, int op, Instruction instruction) {
    instruction.position = op;
    devices_[device].instructions.push_back(instruction);
  }

  // Returns the handle that the receiver waits for.
  int Message(int op, int from, int to, int64_t bytes, int tally = -1,
              std::array<int, 2> slots = {kNoSlot, kNoSlot}) {
    const int handle = ++messages_;
    for (const bool is_send : {true, false}) {
      Instruction half{.kind = is_send ? Code::kSend : Code::kReceive,
                       .goes_on = true,
                       .handle = is_send ? kSends : handle,
                       .operand = is_send ? to : from,
                       .detail = handle,
                       .amount = bytes,
                       .position = op,
                       .tally = is_send ? -1 : tally};
      if (slots[1] != kNoSlot) {
        half.has_site = true;
        code_.messages.push_back({.slot = slots[is_send ? 0 : 1]});
        code_.messages.back().peers[is_send ? from : to] =
            std::exchange(half.operand, static_cast<int>(code_.messages.size()) - 1);
      }
      (is_send ? devices_[from].instructions : devices_[to].receives).push_back(half);
    }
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
      Add(device, op, {.kind = Code::kWait, .handle = handles_[earlier]});
      if (other.kind == Kind::kTransfer) Allocate(op, other.outputs[0], other.name);
      return;
    }
    Add(device, op, {.kind = Code::kWait, .handle = signals_.at({earlier, device})});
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
    Add(own.device, op,
        {.kind = Code::kAllocate,
         .operand = static_cast<int>(code_.allocations.size()),
         .detail = own.buffer + 1});
    code_.allocations.push_back(
        {.name = name, .shape = own.type.shape(), .dtype = own.type.dtype(), .where = {}});
  }

  void Release(int op, int tensor) {
    const TraceTensor& own = trace_.tensors[tensor];
    if (--uses_[own.buffer] == 0 && is_allocated_[own.buffer])
      Add(own.device, op, {.kind = Code::kFree, .detail = own.buffer + 1});
  }

  void Evaluate(int op, const Numbers& inputs, const Numbers& outputs, const ValueFunction& apply) {
    ProgramCode::ValueStep step{.apply = apply};
    for (const int tensor : inputs) {
      step.inputs.push_back(out_.slots[tensor]);
      if (--reads_[tensor] == 0) step.released.push_back(out_.slots[tensor]);
    }
    for (const int tensor : outputs) step.outputs.push_back(out_.slots[tensor]);
    Add(DeviceOf(outputs[0]), op,
        {.kind = Code::kEvaluate, .operand = static_cast<int>(code_.value_steps.size())});
    code_.value_steps.push_back(std::move(step));
  }

  void WriteCollective(int number) {
    const TraceOp& op = trace_.ops[number];
    std::vector<int> members;
    for (const int tensor : op.inputs) members.push_back(DeviceOf(tensor));
    const auto [grouping, is_new] = groupings_.try_emplace(members, code_.groupings.size());
    if (is_new) code_.groupings.push_back({members});
    handles_[number] = ++messages_;
    for (size_t i = 0; i < members.size(); ++i) {
      Allocate(number, op.outputs[i], op.name);
      if (NeedsValues(op)) Evaluate(number, {op.inputs[i]}, {op.outputs[i]}, nullptr);
      Add(members[i], op.after[i],
          {.kind = Code::kCollective,
           .goes_on = true,
           .handle = handles_[number],
           .operand = static_cast<int>(code_.collectives.size()),
           .tally = number});
      code_.collectives.push_back(
          {{*op.spec, std::nullopt, trace_.tensors[op.outputs[i]].type.byte_size()},
           0,
           grouping->second,
           out_.slots[op.outputs[i]]});
    }
  }

  void Write(int number) {
    const TraceOp& op = trace_.ops[number];
    DeviceCode& device = devices_[op.device];
    out_.kernel_before[number] = device.last_kernel;
    for (const Numbers* earlier : {&op.after, &op.follows}) {
      for (size_t i = 0; op.kind != Kind::kCollective && i < earlier->size(); ++i)
        Await(op.device, number, (*earlier)[i]);
    }
    if (op.kind == Kind::kCollective) WriteCollective(number);
    if (op.kind == Kind::kTransfer) {
      handles_[number] =
          Message(number, op.device, EndsOn(number), trace_.tensors[op.inputs[0]].type.byte_size(),
                  number, {out_.slots[op.inputs[0]], out_.slots[op.outputs[0]]});
    }
    if (op.kind == Kind::kCompute) {
      for (const int tensor : op.outputs) Allocate(number, tensor, op.name);
      if (op.cost) {
        Add(op.device, number,
            {.kind = Code::kCompute,
             .operand = static_cast<int>(code_.kernels.size()),
             .tally = device.last_kernel = number});
        code_.kernels.push_back({op.name, *op.cost});
      }
      if (NeedsValues(op)) Evaluate(number, ReadInputs(op), op.outputs, op.apply);
    }
    if (op.kind != Kind::kCollective) Signal(number);
    for (const int tensor : op.inputs) Release(number, tensor);
    for (const int tensor : op.outputs) Release(number, tensor);
  }

  // The handle of every send, which only the program's end waits for.
  static constexpr int kSends = 1;

  const GraphTrace& trace_;
  Cluster& cluster_;
  TraceCode out_;
  ProgramCode& code_;
  std::vector<DeviceCode> devices_;
  // By buffer: the ops that have yet to use it. By tensor: those that have yet to read its values.
  std::vector<int> uses_;
  std::vector<int> reads_;
  std::vector<bool> is_allocated_;
  // By transfer or collective.
  std::vector<int> handles_;
  // By op and waiting device: the handle.
  std::map<std::pair<int, int>, int> signals_;
  std::map<std::vector<int>, int> groupings_;
  int messages_ = kSends;
};

}  // namespace

TraceCode WriteTraceCode(const GraphTrace& trace, Cluster& cluster, const std::vector<int>& kept,
                         const std::vector<int>& held) {
  return Writer(trace, cluster).Run(kept, held);
}

}  // namespace podsim
