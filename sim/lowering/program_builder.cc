#include "podsim/sim/lowering/program_builder.h"

#include <climits>
#include <set>

#include "podsim/sim/base/internal/check.h"
#include "podsim/sim/runtime/internal/program_code.h"

namespace podsim {
namespace {

using Kind = Instruction::Kind;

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

}  // namespace

struct ProgramBuilder::Draft {
  explicit Draft(Topology machine)
      : topology(std::move(machine)), owners(topology.device_count(), -1) {
    code.ordering = topology.ordering();
  }

  void Note(const absl::Status& mistake) {
    if (mistake.ok() || !status.ok()) return;
    const std::string op = positions == std::vector{0} ? "" : Cat(", op ", Join(positions, "."));
    status = WithContext(Cat("the program ", Quoted(key), op), mistake);
  }

  int Name(std::string_view name) {
    if (name.empty()) return 0;
    const auto [entry, is_new] = name_numbers.try_emplace(std::string(name), code.names.size());
    if (is_new) code.names.emplace_back(name);
    return entry->second;
  }

  // The ops of a group share its position and its handle.
  void Add(Instruction op) {
    if (lists.empty()) Note(Invalid("an op comes before any On"));
    if (op.amount < 0) Note(Invalid("a size or a count is negative"));
    if (async && op.kind > Kind::kCopyOut) Note(Invalid("only an op that takes time can be async"));
    const bool is_grouped = group_depth > 0;
    if (is_grouped && op.kind > Kind::kReceive)
      Note(Invalid("a group holds only sends, receives and collectives"));
    if (op.kind != Kind::kWait) op.handle = async.value_or(Instruction::kBlocking);
    op.joins_next = is_grouped;
    op.goes_on = is_grouped || async;
    op.position = positions.back();
    op.loop = loops.empty() ? -1 : loops.back();
    code.instructions.push_back(op);
    if (is_grouped) return;
    async.reset();
    if (op.kind != Kind::kRepeat) ++positions.back();
  }

  void AddMessage(Kind kind, const MessageStep& message) {
    Instruction op{.kind = kind, .detail = message.channel, .amount = message.bytes};
    const std::string* name = message.peer.name();
    op.is_relative = name != nullptr && (name->starts_with('+') || name->starts_with('-'));
    if (op.is_relative) {
      const int64_t distance = ParseInt(name->substr(1)).value_or(-1);
      if (distance < 0 || distance > INT_MAX)
        Note(Invalid(Quoted(*name), " is no distance, such as \"+1\""));
      op.operand = static_cast<int>(name->starts_with('-') ? -distance : distance);
    } else {
      const absl::StatusOr<int> id = topology.IdOf(message.peer);
      Note(id.status());
      if (id.ok()) op.operand = *topology.IndexOfId(*id);
    }
    Add(op);
  }

  void EndList() {
    if (!loops.empty()) Note(Invalid("a BeginRepeat has no EndRepeat"));
    if (group_depth > 0) Note(Invalid("a BeginGroup has no EndGroup"));
    if (async) Note(Invalid("no op follows Async"));
    // Checked last, because in a loop a wait may come before the op of the turn before.
    positions = {0};
    for (const int name : awaited) {
      if (!handles.contains(name))
        Note(Invalid("it waits for ", Quoted(code.names[name]),
                     ", but no op is async under that name"));
    }
    if (!lists.empty()) lists.back().end = static_cast<int>(code.instructions.size());
    loops.clear();
    awaited.clear();
    handles.clear();
  }

  Topology topology;
  ProgramCode code;
  absl::Status status;
  absl::flat_hash_map<std::string, int> name_numbers;
  std::map<DeviceGroups, int> grouping_numbers;
  std::vector<ProgramCode::Stretch> lists;
  // By device: its list, or -1. The rest take `for_the_rest`.
  std::vector<int> owners;
  int for_the_rest = -1;

  // Of the present list.
  std::string key;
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
  const auto list = static_cast<int>(draft.lists.size());
  draft.lists.push_back({.begin = static_cast<int>(draft.code.instructions.size())});
  if (draft.key == "*") {
    if (std::exchange(draft.for_the_rest, list) >= 0) Refuse(Invalid("it is given twice"));
    return *this;
  }
  const absl::StatusOr<std::vector<int>> selected = Select(draft.topology, draft.key);
  Refuse(selected.status());
  for (const int device : selected.value_or(std::vector<int>())) {
    if (std::exchange(draft.owners[device], list) < 0) continue;
    Refuse(Invalid("device ", *draft.topology.device(device).id, " has a program already"));
  }
  return *this;
}

ProgramBuilder& ProgramBuilder::Async(std::string_view handle) {
  if (handle.empty()) Refuse(Invalid("an async op needs a name"));
  if (draft_->group_depth > 0)
    Refuse(Invalid("an op in a group cannot be async; make the group so"));
  if (draft_->async) Refuse(Invalid("an op can have only one Async"));
  draft_->async = draft_->Name(handle);
  draft_->handles.insert(*draft_->async);
  draft_->code.has_async_ops = true;
  return *this;
}

ProgramBuilder& ProgramBuilder::Wait(std::string_view handle) {
  const int name = handle.empty() ? Instruction::kEvery : draft_->Name(handle);
  if (!handle.empty()) draft_->awaited.insert(name);
  draft_->Add({.kind = Kind::kWait, .handle = name});
  return *this;
}

ProgramBuilder& ProgramBuilder::Collective(const CollectiveStep& step) {
  ProgramCode& code = draft_->code;
  ProgramCode::CollectiveSite site{{step.spec, std::nullopt, step.bytes}, step.channel};
  if (step.shape) {
    const absl::StatusOr<Tensor> input = Tensor::ShapeOnly(step.dtype, *step.shape);
    Refuse(input.status());
    site.call.input = input.value_or(Tensor());
  }
  if (!step.groups.empty()) {
    const auto [entry, is_new] =
        draft_->grouping_numbers.try_emplace(step.groups, code.groupings.size());
    if (is_new) code.groupings.push_back(step.groups);
    site.grouping = entry->second;
  }
  draft_->Add({.kind = Kind::kCollective,
               .operand = static_cast<int>(code.collectives.size()),
               .amount = step.bytes});
  code.collectives.push_back(std::move(site));
  return *this;
}

ProgramBuilder& ProgramBuilder::Send(const MessageStep& message) {
  draft_->AddMessage(Kind::kSend, message);
  return *this;
}

ProgramBuilder& ProgramBuilder::Receive(const MessageStep& message) {
  draft_->AddMessage(Kind::kReceive, message);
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
  std::vector<Instruction>& ops = draft.code.instructions;
  const bool has_ops = !ops.empty() && ops.back().joins_next;
  if (has_ops) {
    ops.back().joins_next = false;
    ops.back().goes_on = draft.async.has_value();
  }
  draft.async.reset();
  ++draft.positions.back();
  return *this;
}

ProgramBuilder& ProgramBuilder::SetOrdering(Ordering ordering) {
  draft_->code.ordering = ordering;
  return *this;
}

ProgramBuilder& ProgramBuilder::Compute(const KernelCost& cost, std::string_view name) {
  if (const absl::Status status = cost.Validate(); !status.ok()) Refuse(Invalid(status.message()));
  draft_->Add({.kind = Kind::kCompute, .operand = static_cast<int>(draft_->code.kernels.size())});
  draft_->code.kernels.push_back({std::string(name), cost});
  return *this;
}

ProgramBuilder& ProgramBuilder::Allocate(Allocation allocation) {
  draft_->Add({.kind = Kind::kAllocate,
               .operand = static_cast<int>(draft_->code.allocations.size()),
               .detail = draft_->Name(allocation.name),
               .amount = allocation.bytes});
  // Reports give the op's place in the program, and not this line.
  allocation.where = {};
  draft_->code.allocations.push_back(std::move(allocation));
  return *this;
}

ProgramBuilder& ProgramBuilder::Free(std::string_view buffer) {
  if (buffer.empty()) Refuse(Invalid("a free needs a buffer's name"));
  draft_->Add({.kind = Kind::kFree, .detail = draft_->Name(buffer)});
  return *this;
}

ProgramBuilder& ProgramBuilder::CopyToDevice(std::string_view buffer) {
  draft_->Add({.kind = Kind::kCopyIn, .detail = draft_->Name(buffer)});
  return *this;
}

ProgramBuilder& ProgramBuilder::CopyToHost(std::string_view buffer) {
  draft_->Add({.kind = Kind::kCopyOut, .detail = draft_->Name(buffer)});
  return *this;
}

ProgramBuilder& ProgramBuilder::BeginRepeat(int64_t times) {
  draft_->Add({.kind = Kind::kRepeat, .amount = times});
  draft_->loops.push_back(static_cast<int>(draft_->code.instructions.size()) - 1);
  draft_->positions.push_back(0);
  return *this;
}

ProgramBuilder& ProgramBuilder::EndRepeat() {
  Draft& draft = *draft_;
  if (draft.loops.empty()) {
    Refuse(Invalid("an EndRepeat has no BeginRepeat"));
    return *this;
  }
  const int start = draft.loops.back();
  draft.loops.pop_back();
  draft.positions.pop_back();
  draft.code.instructions[start].operand = static_cast<int>(draft.code.instructions.size());
  draft.Add({.kind = Kind::kEndRepeat, .operand = start});
  return *this;
}

absl::StatusOr<Program> ProgramBuilder::Build() {
  Draft& draft = *draft_;
  draft.EndList();
  PODSIM_RETURN_IF_ERROR(draft.status);
  for (int device = 0; device < draft.topology.device_count(); ++device) {
    const int owner = draft.owners[device];
    const int list = owner < 0 && draft.topology.device(device).id ? draft.for_the_rest : owner;
    draft.code.stretches.push_back(list >= 0 ? draft.lists[list] : ProgramCode::Stretch());
  }
  draft.code.numbered = draft.topology.numbered();
  draft.code.ids = draft.topology.ids();
  draft.status = podsim::Refuse(Reason::kMisuse, "Build was called before");
  return Program(std::make_shared<const ProgramCode>(std::move(draft.code)));
}

}  // namespace podsim
