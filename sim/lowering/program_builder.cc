#include "podsim/sim/lowering/program_builder.h"

#include <climits>
#include <set>

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/runtime/code/assembler.h"

namespace podsim {
// Where the user wrote an op: its position among its neighbours, and the origin of the loop that it
// is in.
struct OpOrigin {
  int position = 0;
  std::optional<int> loop;
};

namespace {

template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return Refuse(Reason::kInvalidProgram, pieces...);
}

// Indices, for any key but "*".
absl::StatusOr<std::vector<int>> Select(const Topology& topology, std::string_view key) {
  std::vector<int> devices;
  if (key.find_first_not_of("0123456789-, \t") != std::string_view::npos) {
    PODSIM_ASSIGN_OR_RETURN(const DeviceName pattern, DeviceName::Parse(key));
    devices = topology.Match(pattern);
    std::erase_if(devices, [&](int device) { return !topology.device(device).id; });
  } else {
    for (const std::string_view range : Split(key, ',')) {
      const std::vector<std::string_view> ends = Split(range, '-');
      const std::optional<int64_t> first =
          ends.empty() ? std::nullopt : ParseInt(Trim(ends.front()));
      const std::optional<int64_t> last = ends.empty() ? std::nullopt : ParseInt(Trim(ends.back()));
      if (ends.size() > 2 || !first || !last || *first > *last || *last > INT_MAX ||
          devices.size() > topology.numbered().size()) {
        return Invalid("write devices as \"0\", \"1-7\", \"0,4-5\" or \"*\", each once");
      }
      for (int64_t id = *first; id <= *last; ++id) {
        PODSIM_ASSIGN_OR_RETURN(devices.emplace_back(), topology.Find(static_cast<int>(id)));
      }
    }
  }
  if (devices.empty()) return Refuse(Reason::kUnknownDevice, "no device with an id matches");
  return devices;
}

// Such as "op 1.0": the first op in the loop that is the second op.
std::string DescribeOrigin(const std::vector<OpOrigin>& origins, int origin) {
  std::string path = Cat(origins[origin].position);
  for (std::optional<int> loop = origins[origin].loop; loop; loop = origins[*loop].loop)
    path = Cat(origins[*loop].position, ".", path);
  return Cat("op ", path);
}

// What may be done with an op.
enum class OpClass : uint8_t {
  // It meets other devices. It can be async, or in a group.
  kCall,
  // It runs on a stream, and can be async.
  kDeviceOp,
  kInstant,
};

}  // namespace

struct ProgramBuilder::Draft {
  explicit Draft(Topology machine)
      : topology(std::move(machine)),
        assembler({.ordering = topology.ordering()}),
        owners(topology.device_count()) {}

  void Note(const absl::Status& mistake) {
    if (mistake.ok() || !status.ok()) return;
    const std::string op = positions == std::vector{0} ? "" : Cat(", op ", Join(positions, "."));
    status = WithContext(Cat("the program ", Quoted(key), op), mistake);
  }

  // Checks that an op may stand here. The ops of a group share its position and its handle.
  instr::Context BeginOp(OpClass kind, int64_t size_or_count = 0) {
    if (!has_list) Note(Invalid("an op comes before any On"));
    if (size_or_count < 0) Note(Invalid("a size or a count is negative"));
    if (async && kind == OpClass::kInstant)
      Note(Invalid("only an op that takes time can be async"));
    const bool is_grouped = group_depth > 0;
    if (is_grouped && kind != OpClass::kCall)
      Note(Invalid("a group holds only sends, receives and collectives"));
    OpOrigin& origin = origins.emplace_back();
    origin.position = positions.back();
    if (!loops.empty()) origin.loop = loops.back();
    return {.origin = static_cast<int>(origins.size()) - 1,
            .handle = async.value_or(instr::kBlocking),
            .goes_on = is_grouped || async.has_value(),
            .joins_next = is_grouped};
  }

  void EndOp() {
    if (group_depth > 0) return;
    async.reset();
    ++positions.back();
  }

  void Add(OpClass kind, const instr::Operation& operation, int64_t size = 0) {
    assembler.Add(list, BeginOp(kind, size), operation);
    EndOp();
  }

  instr::Peer ResolvePeer(const DeviceRef& peer) {
    const std::string* name = peer.name();
    const bool is_relative = name != nullptr && (name->starts_with('+') || name->starts_with('-'));
    if (is_relative) {
      const int64_t distance = ParseInt(name->substr(1)).value_or(-1);
      if (distance < 0 || distance > INT_MAX)
        Note(Invalid(Quoted(*name), " is no distance, such as \"+1\""));
      return instr::PeerAtDistance{static_cast<int>(name->starts_with('-') ? -distance : distance)};
    }
    const absl::StatusOr<int> id = topology.IdOf(peer);
    Note(id.status());
    return instr::FixedPeer{id.ok() ? *topology.IndexOfId(*id) : 0};
  }

  instr::Message Resolve(const MessageStep& message) {
    return {.bytes = message.bytes,
            .peer = ResolvePeer(message.peer),
            .channel = message.channel,
            .dtype = message.dtype};
  }

  void EndList() {
    if (!loops.empty()) Note(Invalid("a BeginRepeat has no EndRepeat"));
    if (group_depth > 0) Note(Invalid("a BeginGroup has no EndGroup"));
    if (async) Note(Invalid("no op follows Async"));
    // Checked last, because in a loop a wait may come before the op of the turn before.
    positions = {0};
    for (const int name : awaited) {
      if (!handles.contains(name))
        Note(Invalid("it waits for ", Quoted(assembler.NameOf(name)),
                     ", but no op is async under that name"));
    }
    loops.clear();
    awaited.clear();
    handles.clear();
  }

  Topology topology;
  Assembler assembler;
  absl::Status status;
  std::vector<OpOrigin> origins;
  // By device: its list. Those that have none take `for_the_rest`.
  std::vector<std::optional<Assembler::Section>> owners;
  std::optional<Assembler::Section> for_the_rest;

  // The rest are of the present list. Ops before any On go into a list that no device runs.
  Assembler::Section list = assembler.NewSection();
  bool has_list = false;
  std::string key;
  // Origins.
  std::vector<int> loops;
  std::vector<int> positions = {0};
  std::set<int> handles;
  std::set<int> awaited;
  std::optional<int> async;
  int group_depth = 0;
};

ProgramBuilder::ProgramBuilder(Topology topology)
    : draft_(std::make_unique<Draft>(std::move(topology))) {}
ProgramBuilder::ProgramBuilder(ProgramBuilder&&) noexcept = default;
ProgramBuilder& ProgramBuilder::operator=(ProgramBuilder&&) noexcept = default;
ProgramBuilder::~ProgramBuilder() = default;

void ProgramBuilder::Refuse(const absl::Status& mistake) { draft_->Note(mistake); }

ProgramBuilder& ProgramBuilder::On(std::string_view devices) {
  Draft& draft = *draft_;
  draft.EndList();
  draft.key = Trim(devices);
  draft.list = draft.assembler.NewSection();
  draft.has_list = true;
  if (draft.key == "*") {
    if (draft.for_the_rest) Refuse(Invalid("it is given twice"));
    draft.for_the_rest = draft.list;
    return *this;
  }
  const absl::StatusOr<std::vector<int>> selected = Select(draft.topology, draft.key);
  Refuse(selected.status());
  for (const int device : selected.value_or(std::vector<int>())) {
    if (draft.owners[device])
      Refuse(Invalid("device ", *draft.topology.device(device).id, " has a program already"));
    draft.owners[device] = draft.list;
  }
  return *this;
}

ProgramBuilder& ProgramBuilder::Async(std::string_view handle) {
  if (handle.empty()) Refuse(Invalid("an async op needs a name"));
  if (draft_->group_depth > 0)
    Refuse(Invalid("an op in a group cannot be async; make the group so"));
  if (draft_->async) Refuse(Invalid("an op can have only one Async"));
  draft_->async = draft_->assembler.Name(handle);
  draft_->handles.insert(*draft_->async);
  return *this;
}

ProgramBuilder& ProgramBuilder::Wait(std::string_view handle) {
  instr::Context context = draft_->BeginOp(OpClass::kInstant);
  context.handle = handle.empty() ? instr::kEveryHandle : draft_->assembler.Name(handle);
  if (!handle.empty()) draft_->awaited.insert(context.handle);
  draft_->assembler.Add(draft_->list, context, instr::Wait{});
  draft_->EndOp();
  return *this;
}

ProgramBuilder& ProgramBuilder::Collective(const CollectiveStep& step) {
  CollectiveCall call{step.spec, std::nullopt, step.bytes};
  if (step.shape) {
    const absl::StatusOr<Tensor> input = Tensor::ShapeOnly(step.dtype, *step.shape);
    Refuse(input.status());
    call.input = input.value_or(Tensor());
  }
  const instr::Context context = draft_->BeginOp(OpClass::kCall, step.bytes);
  draft_->assembler.Collective(draft_->list, context, std::move(call),
                               draft_->assembler.GroupingOf(step.groups), step.channel);
  draft_->EndOp();
  return *this;
}

ProgramBuilder& ProgramBuilder::Send(const MessageStep& message) {
  draft_->Add(OpClass::kCall, instr::Send{draft_->Resolve(message)}, message.bytes);
  return *this;
}

ProgramBuilder& ProgramBuilder::Receive(const MessageStep& message) {
  draft_->Add(OpClass::kCall, instr::Receive{draft_->Resolve(message)}, message.bytes);
  return *this;
}

ProgramBuilder& ProgramBuilder::SendAndReceive(const MessageStep& send,
                                               const MessageStep& receive) {
  return BeginGroup().Send(send).Receive(receive).EndGroup();
}

ProgramBuilder& ProgramBuilder::BeginGroup() {
  ++draft_->group_depth;
  return *this;
}

// As in NCCL, groups nest, and the outermost one counts.
ProgramBuilder& ProgramBuilder::EndGroup() {
  Draft& draft = *draft_;
  if (draft.group_depth == 0) {
    Refuse(Invalid("an EndGroup has no BeginGroup"));
    return *this;
  }
  --draft.group_depth;
  if (draft.group_depth > 0) return *this;
  draft.assembler.CloseGroup(draft.list, /*goes_on=*/draft.async.has_value());
  draft.EndOp();
  return *this;
}

ProgramBuilder& ProgramBuilder::SetOrdering(Ordering ordering) {
  draft_->assembler.dialect().ordering = ordering;
  return *this;
}

ProgramBuilder& ProgramBuilder::Compute(const KernelCost& cost, std::string_view name) {
  const absl::Status valid = cost.Validate();
  if (!valid.ok()) Refuse(Invalid(valid.message()));
  draft_->assembler.Compute(draft_->list, draft_->BeginOp(OpClass::kDeviceOp), std::string(name),
                            cost);
  draft_->EndOp();
  return *this;
}

ProgramBuilder& ProgramBuilder::Allocate(Allocation allocation) {
  const int name = draft_->assembler.Name(allocation.name);
  const instr::Context context = draft_->BeginOp(OpClass::kInstant, allocation.bytes);
  draft_->assembler.Allocate(draft_->list, context, std::move(allocation), name);
  draft_->EndOp();
  return *this;
}

ProgramBuilder& ProgramBuilder::Free(std::string_view buffer) {
  if (buffer.empty()) Refuse(Invalid("a free needs a buffer's name"));
  draft_->Add(OpClass::kInstant, instr::Free{draft_->assembler.Name(buffer)});
  return *this;
}

ProgramBuilder& ProgramBuilder::CopyToDevice(std::string_view buffer) {
  draft_->Add(OpClass::kDeviceOp, instr::CopyToDevice{draft_->assembler.Name(buffer)});
  return *this;
}

ProgramBuilder& ProgramBuilder::CopyToHost(std::string_view buffer) {
  draft_->Add(OpClass::kDeviceOp, instr::CopyToHost{draft_->assembler.Name(buffer)});
  return *this;
}

ProgramBuilder& ProgramBuilder::BeginRepeat(int64_t times) {
  Draft& draft = *draft_;
  const instr::Context context = draft.BeginOp(OpClass::kInstant, times);
  draft.assembler.BeginRepeat(draft.list, context, times);
  draft.loops.push_back(context.origin);
  draft.positions.push_back(0);
  return *this;
}

ProgramBuilder& ProgramBuilder::EndRepeat() {
  Draft& draft = *draft_;
  if (draft.loops.empty()) {
    Refuse(Invalid("an EndRepeat has no BeginRepeat"));
    return *this;
  }
  draft.loops.pop_back();
  draft.positions.pop_back();
  draft.assembler.EndRepeat(draft.list, draft.BeginOp(OpClass::kInstant));
  draft.EndOp();
  return *this;
}

absl::StatusOr<Program> ProgramBuilder::Build() {
  Draft& draft = *draft_;
  draft.EndList();
  PODSIM_RETURN_IF_ERROR(draft.status);
  for (const int device : draft.topology.numbered()) {
    const std::optional<Assembler::Section> list =
        draft.owners[device] ? draft.owners[device] : draft.for_the_rest;
    if (list) draft.assembler.Assign(device, *list);
  }
  draft.status = podsim::Refuse(Reason::kMisuse, "Build was called before");
  auto describe = [origins = std::move(draft.origins)](int origin) {
    return DescribeOrigin(origins, origin);
  };
  auto code = std::move(draft.assembler).Finish(draft.topology.device_count(), std::move(describe));
  // Calls after this one are refused, but must find something to write to.
  draft.assembler = Assembler({});
  draft.list = draft.assembler.NewSection();
  return Program(std::move(code), draft.topology);
}

}  // namespace podsim
