#include "podsim/sim/lowering/json/program_json.h"

#include <algorithm>
#include <array>

#include "podsim/sim/lowering/json/kernel_json.h"
#include "podsim/sim/lowering/program_builder.h"
#include "podsim/sim/model/json/model_json.h"
#include "podsim/sim/runtime/json/collective_json.h"
#include "podsim/sim/sharding/json/sharding_json.h"

namespace podsim {
namespace {

struct OpHeader {
  std::string_view op_name;
  std::optional<std::string_view> async;
};

struct Sized {
  std::optional<int64_t> bytes;
  std::optional<Shape> shape;
  std::optional<DType> dtype;

  void Require(Json op) const {
    if (bytes.has_value() == shape.has_value() || shape.has_value() != dtype.has_value()) {
      op.Fail("give either 'bytes', or 'shape' and 'dtype'");
    }
  }
};

struct CollectiveInput : OpHeader, Sized, CollectiveSpec {
  std::optional<std::vector<DeviceRef>> group;
  std::optional<absl::StatusOr<DeviceGroups>> groups;
  int channel = 0;
};

struct MessageInput : OpHeader, Sized {
  std::optional<DeviceRef> to;
  std::optional<DeviceRef> from;
  int channel = 0;
};

struct ComputeInput : OpHeader, KernelCost {
  std::string_view name = "compute";
  std::optional<KernelSpec> kernel;
};

struct AllocInput : OpHeader, Sized {
  std::string name;
};

struct NameInput : OpHeader {
  std::string_view name;
};

struct RepeatInput : OpHeader {
  int64_t times = 0;
  std::optional<Json> body;
};

struct GroupInput : OpHeader {
  std::optional<Json> body;
};

struct OpListCodec {
  static Json Read(Json json) { return json.Elements(); }
  static std::string Schema(SchemaDefinitions& definitions);
};

template <typename Struct>
Fields<Struct> HeaderFields() {
  return {Required<&OpHeader::op_name>("op", "The kind of op."),
          Optional<&OpHeader::async>("async", "Runs it in the background, under this name.")};
}

template <typename Struct>
Fields<Struct> SizeFields() {
  return {Optional<&Sized::bytes, BytesCodec>("bytes", "Its size."),
          Optional<&Sized::shape>("shape", "With 'dtype', in place of 'bytes'."),
          Optional<&Sized::dtype>("dtype", "Goes with 'shape'.")};
}

}  // namespace

template <>
struct Table<CollectiveInput> {
  static constexpr std::string_view kName = "collective_op";
  static Fields<CollectiveInput> Make() {
    using I = CollectiveInput;
    return CollectiveFields<I>() + SizeFields<I>() +
           Fields<I>{
               HeaderFields<I>()[1],
               Optional<&I::group>("group", "The devices that take part. Default: all."),
               Optional<&I::groups>("groups", "Several groups; each device takes its own."),
               Optional<&I::channel>("channel", "Calls match within a group and a channel."),
               Optional<&I::send_sizes, PeerSizesCodec>(
                   "send_sizes",
                   "Of an uneven all_to_all: bytes, or with a shape slices, for each member."),
               Optional<&I::recv_sizes, PeerSizesCodec>(
                   "recv_sizes",
                   "What it expects from each. They are checked against the senders'.")};
  }
};

template <>
struct Table<MessageInput> {
  static constexpr std::string_view kName = "message_op";
  static Fields<MessageInput> Make() {
    using I = MessageInput;
    return HeaderFields<I>() +
           Fields<I>{Optional<&I::to>("to", "The receiver, or its distance, such as \"+1\"."),
                     Optional<&I::from>("from", "The sender, or its distance, such as \"-1\".")} +
           SizeFields<I>() +
           Fields<I>{Optional<&I::channel>("channel", "Messages match within a channel.")};
  }
};

template <>
struct Table<ComputeInput> {
  static constexpr std::string_view kName = "compute_op";
  static Fields<ComputeInput> Make() {
    return HeaderFields<ComputeInput>() +
           Fields<ComputeInput>{
               Optional<&KernelCost::time>("time", "How long it takes, in place of the model."),
               Optional<&ComputeInput::kernel>("kernel", "Its op and sizes, for the kernel model."),
               Optional<&KernelCost::flops>("flops", "Its arithmetic, at the peak rate."),
               Optional<&KernelCost::bytes, BytesCodec>("bytes",
                                                        "Its memory traffic, at the full rate."),
               Optional<&ComputeInput::name>("name", "For traces.")};
  }
};

template <>
struct Table<AllocInput> {
  static constexpr std::string_view kName = "alloc_op";
  static Fields<AllocInput> Make() {
    return HeaderFields<AllocInput>() + SizeFields<AllocInput>() +
           Fields<AllocInput>{
               Optional<&AllocInput::name>("name", "Without one it is never freed.")};
  }
};

template <>
struct Table<NameInput> {
  static constexpr std::string_view kName = "named_op";
  static Fields<NameInput> Make() {
    return HeaderFields<NameInput>() + Fields<NameInput>{Optional<&NameInput::name>(
                                           "name", "The buffer, or the async ops to wait for.")};
  }
};

template <>
struct Table<RepeatInput> {
  static constexpr std::string_view kName = "repeat_op";
  static Fields<RepeatInput> Make() {
    return HeaderFields<RepeatInput>() +
           Fields<RepeatInput>{
               Required<&RepeatInput::times>("times", "How many turns."),
               Required<&RepeatInput::body, OpListCodec>("body", "The ops of one turn.")};
  }
};

template <>
struct Table<GroupInput> {
  static constexpr std::string_view kName = "group_op";
  static Fields<GroupInput> Make() {
    return HeaderFields<GroupInput>() +
           Fields<GroupInput>{Required<&GroupInput::body, OpListCodec>(
               "body", "The sends, receives and collectives that progress together.")};
  }
};

namespace {

enum class OpName : uint8_t {
  kSend,
  kRecv,
  kSendRecv,
  kCompute,
  kAlloc,
  kFree,
  kCopyIn,
  kCopyOut,
  kWait,
  kGroup,
  kRepeat,
  // Any of them.
  kCollective,
};

// Those of OpName, and then the collectives.
const std::vector<std::string_view>& OpNames() {
  static const std::vector<std::string_view> kNames = [] {
    std::vector<std::string_view> names = {"send",  "recv",  "send_recv",      "compute",
                                           "alloc", "free",  "copy_from_host", "copy_to_host",
                                           "wait",  "group", "repeat"};
    names.insert(names.end(), kCollectiveNames.begin(), kCollectiveNames.end());
    return names;
  }();
  return kNames;
}

std::string OpListCodec::Schema(SchemaDefinitions& definitions) {
  const auto [entry, is_new] = definitions.emplace("ops_of_a_program", "");
  if (is_new) {
    const std::string any = AnyOfSchema(
        {Codec<CollectiveInput>::Schema(definitions), Codec<MessageInput>::Schema(definitions),
         Codec<ComputeInput>::Schema(definitions), Codec<AllocInput>::Schema(definitions),
         Codec<NameInput>::Schema(definitions), Codec<RepeatInput>::Schema(definitions),
         Codec<GroupInput>::Schema(definitions)});
    entry->second = ListSchema(
        Cat(R"({"properties":{"op":)", EnumSchema(OpNames()), R"(},"allOf":[)", any, "]}"));
  }
  return R"({"$ref":"#/definitions/ops_of_a_program"})";
}

class OpReader {
 public:
  OpReader(const Topology& topology, ProgramBuilder& builder)
      : topology_(topology), builder_(builder) {}

  void AddAll(Json ops) {
    for (const Json op : ops.Elements()) {
      const size_t choice = ReadChoice(op["op"], OpNames());
      const bool is_collective = choice >= OpNames().size() - kCollectiveNames.size();
      Add(op, is_collective ? OpName::kCollective : static_cast<OpName>(choice));
    }
  }

 private:
  template <typename Input>
  Input Begin(Json op) {
    auto input = Read<Input>(op);
    if (input.async) builder_.Async(*input.async);
    return input;
  }

  void Add(Json op, OpName name) {
    switch (name) {
      case OpName::kSend:
      case OpName::kRecv:
      case OpName::kSendRecv:
        AddMessage(op, /*sends=*/name != OpName::kRecv, /*receives=*/name != OpName::kSend);
        break;
      case OpName::kCollective:
        AddCollective(op);
        break;
      case OpName::kCompute:
        AddCompute(op);
        break;
      case OpName::kAlloc:
        AddAllocation(op);
        break;
      case OpName::kFree:
        builder_.Free(BufferName(op));
        break;
      case OpName::kCopyIn:
        builder_.CopyToDevice(BufferName(op));
        break;
      case OpName::kCopyOut:
        builder_.CopyToHost(BufferName(op));
        break;
      case OpName::kWait:
        builder_.Wait(Begin<NameInput>(op).name);
        break;
      case OpName::kGroup:
        AddGroup(op);
        break;
      case OpName::kRepeat:
        AddRepeat(op);
        break;
    }
  }

  std::string_view BufferName(Json op) {
    const auto input = Begin<NameInput>(op);
    if (input.name.empty()) op.Fail("give the buffer's 'name'");
    return input.name;
  }

  void AddCompute(Json op) {
    const auto input = Begin<ComputeInput>(op);
    const bool has_work = op.Find("flops") || op.Find("bytes");
    if (std::ranges::count(std::array{input.time.has_value(), input.kernel.has_value(), has_work},
                           true) != 1)
      op.Fail("give either 'time', or 'kernel', or 'flops' or 'bytes'");
    if (!input.kernel) {
      builder_.Compute(input, input.name);
      return;
    }
    const absl::StatusOr<KernelCost> cost = CostOf(*input.kernel);
    builder_.Refuse(cost.status());
    const std::string_view op_name = kKernelOpNames.at(static_cast<size_t>(input.kernel->op));
    builder_.Compute(cost.value_or(KernelCost()), op.Find("name") ? input.name : op_name);
  }

  void AddAllocation(Json op) {
    const auto input = Begin<AllocInput>(op);
    input.Require(op);
    builder_.Allocate(
        {input.name, input.bytes.value_or(0), input.shape, input.dtype.value_or(DType::kU8)});
  }

  void AddGroup(Json op) {
    const auto input = Begin<GroupInput>(op);
    builder_.BeginGroup();
    AddAll(*input.body);
    builder_.EndGroup();
  }

  void AddRepeat(Json op) {
    const auto input = Begin<RepeatInput>(op);
    builder_.BeginRepeat(input.times);
    AddAll(*input.body);
    builder_.EndRepeat();
  }

  void AddMessage(Json op, bool sends, bool receives) {
    const auto input = Begin<MessageInput>(op);
    input.Require(op);
    if (input.to.has_value() != sends || input.from.has_value() != receives) {
      op.Fail("a send has 'to', a recv has 'from', and a send_recv has both");
    }
    int64_t bytes = input.bytes.value_or(0);
    if (input.shape) {
      const absl::StatusOr<Tensor> tensor = Tensor::ShapeOnly(*input.dtype, *input.shape);
      builder_.Refuse(tensor.status());
      bytes = tensor.value_or(Tensor()).byte_size();
    }
    const auto with = [&](const DeviceRef& peer) {
      return MessageStep{peer, bytes, input.channel, input.dtype.value_or(DType::kUnknown)};
    };
    if (sends && receives) {
      builder_.SendAndReceive(with(*input.to), with(*input.from));
    } else if (sends) {
      builder_.Send(with(*input.to));
    } else {
      builder_.Receive(with(*input.from));
    }
  }

  void AddCollective(Json op) {
    const auto input = Begin<CollectiveInput>(op);
    const bool counts_bytes = input.is_uneven() && !input.shape && !input.dtype;
    if (counts_bytes && input.bytes) op.Fail("give either 'bytes' or 'send_sizes'");
    if (input.op != CollectiveOp::kBarrier && !counts_bytes) input.Require(op);
    if (!input.recv_sizes.empty() && !input.is_uneven())
      op.Fail("'recv_sizes' goes with 'send_sizes'");
    RequireKeysOf(input, op);
    if (input.group && input.groups) op.Fail("give 'group' or 'groups', not both");
    CollectiveStep step{input,       input.bytes.value_or(0),
                        input.shape, input.dtype.value_or(DType::kU8),
                        {},          input.channel};
    if (input.groups) {
      builder_.Refuse(input.groups->status());
      step.groups = input.groups->value_or(DeviceGroups());
    } else if (input.group) {
      std::vector<int>& ids = step.groups.emplace_back();
      for (const DeviceRef& member : *input.group) {
        const absl::StatusOr<int> id = topology_.IdOf(member);
        builder_.Refuse(id.status());
        ids.push_back(id.value_or(0));
      }
    }
    builder_.Collective(step);
  }

  const Topology& topology_;
  ProgramBuilder& builder_;
};

}  // namespace

const std::vector<std::string_view>& ProgramOpNames() { return OpNames(); }

Json ProgramsCodec::Read(Json json) { return UniqueMembers(json); }

std::string ProgramsCodec::Schema(SchemaDefinitions& definitions) {
  return KeyedCodec<Json, OpListCodec>::Schema(definitions);
}

absl::StatusOr<Program> ReadPrograms(Json programs, const Topology& topology,
                                     std::optional<Ordering> ordering) {
  ProgramBuilder builder(topology);
  if (ordering) builder.SetOrdering(*ordering);
  for (const Json ops : programs.Members()) OpReader(topology, builder.On(ops.key())).AddAll(ops);
  return builder.Build();
}

}  // namespace podsim
