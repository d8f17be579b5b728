#include "podsim/sim/model/json/op_json.h"

#include <algorithm>

#include "absl/strings/ascii.h"

#include "podsim/sim/model/json/model_json.h"

namespace podsim {
namespace {

// A device type, with the dtypes that its kernel takes; none is any.
using KernelsInput = Keyed<std::vector<DType>>;

struct KernelsCodec {
  static KernelsInput Read(Json json) {
    if (!json.is_array()) return Codec<KernelsInput>::Read(json);
    KernelsInput kernels;
    for (const Json type : json) kernels.emplace_back(type.AsString(), std::vector<DType>());
    return kernels;
  }
  static std::string Schema(SchemaDefinitions& definitions) {
    return AnyOfSchema({Codec<std::vector<std::string>>::Schema(definitions),
                        Codec<KernelsInput>::Schema(definitions)});
  }
};

struct OpInput {
  std::optional<Json> inputs;
  std::optional<Json> outputs;
  bool stateful = false;
  KernelsInput kernels;
};

std::vector<OpDef::Arg> ReadArgs(std::optional<Json> list, OpDef& op) {
  std::vector<OpDef::Arg> args;
  if (!list) return args;
  for (const Json item : list->Elements()) {
    std::string_view name = item.AsString();
    OpDef::Arg& arg = args.emplace_back();
    constexpr std::string_view kRefSuffix = "_ref";
    arg.is_ref = name.ends_with(kRefSuffix);
    if (arg.is_ref) name.remove_suffix(kRefSuffix.size());
    const bool is_type_attr = !name.empty() && absl::ascii_isupper(name[0]) && !ParseDType(name);
    if (!is_type_attr) {
      arg.dtype = Read<DType>(item);
      continue;
    }
    const auto attr = std::find_if(op.attrs.begin(), op.attrs.end(),
                                   [&](const OpDef::Attr& known) { return known.name == name; });
    arg.type_attr = static_cast<int>(attr - op.attrs.begin());
    if (attr == op.attrs.end()) op.attrs.push_back({.name = std::string(name)});
  }
  return args;
}

std::vector<std::string> SpellArgs(const OpDef& op, const std::vector<OpDef::Arg>& args) {
  std::vector<std::string> names;
  names.reserve(args.size());
  for (const OpDef::Arg& arg : args) {
    names.push_back(Cat(arg.type_attr < 0 ? NameOf(arg.dtype) : op.attrs[arg.type_attr].name,
                        arg.is_ref ? "_ref" : ""));
  }
  return names;
}

// The kernels after the first `skipped`, with all of a device type's dtypes together.
void WriteKernels(const OpDef& op, size_t skipped, JsonWriter& out) {
  constexpr DTypeSet kAny = ~DTypeSet{0};
  std::map<std::string_view, DTypeSet> dtypes;
  for (const OpDef::Kernel& kernel : absl::MakeConstSpan(op.kernels).subspan(skipped)) {
    dtypes[kernel.device_type] |= kernel.constraints.empty() ? kAny : kernel.constraints[0].second;
  }
  out.Key("kernels").BeginObject();
  for (const auto& [device_type, set] : dtypes) {
    out.Key(device_type).BeginArray();
    for (int number = 0; number < kDTypeCount && set != kAny; ++number) {
      const auto dtype = static_cast<DType>(number);
      if ((set & SetOf(dtype)) != 0) out.Value(NameOf(dtype));
    }
    out.EndArray();
  }
  out.EndObject();
}

}  // namespace

template <>
struct Table<OpInput> {
  static constexpr std::string_view kName = "op";
  static Fields<OpInput> Make() {
    using Names = Unread<Codec<std::vector<std::string>>>;
    return {
        Optional<&OpInput::inputs, Names>(
            "inputs",
            "A dtype or a type attr (\"T\") for each input; \"_ref\" after it for a ref."),
        Optional<&OpInput::outputs, Names>("outputs", "The same, for each output."),
        Optional<&OpInput::stateful>("stateful", "Whether it has side effects."),
        Required<&OpInput::kernels, KernelsCodec>(
            "kernels",
            "The device types that run it, or for each the dtypes of its first type attr."),
    };
  }
};

Json OpsCodec::Read(Json json) { return UniqueMembers(json); }

std::string OpsCodec::Schema(SchemaDefinitions& definitions) {
  return Codec<Keyed<OpInput>>::Schema(definitions);
}

void DeclareOps(Json ops, OpTable& table) {
  for (const Json entry : ops) {
    const auto input = Read<OpInput>(entry);
    OpDef op{.name = std::string(entry.key()), .has_signature = input.inputs || input.outputs};
    op.inputs = ReadArgs(input.inputs, op);
    op.outputs = ReadArgs(input.outputs, op);
    if (op.has_signature && OpTable().Find(op.name)) {
      entry.Fail("TensorFlow fixes this op's inputs and outputs; give 'kernels' alone to add some");
    }
    if (const auto known = table.Find(op.name); known && !op.has_signature) op = *known;
    op.is_stateful |= input.stateful;
    const auto typed = std::find_if(op.attrs.begin(), op.attrs.end(), [](const OpDef::Attr& attr) {
      return attr.kind != OpDef::Attr::Kind::kCount;
    });
    for (const auto& [device_type, dtypes] : input.kernels) {
      OpDef::Kernel& kernel = op.kernels.emplace_back(OpDef::Kernel{.device_type = device_type});
      if (dtypes.empty()) continue;
      if (typed == op.attrs.end()) {
        entry["kernels"].Fail(R"(kernels by dtype need a type attr, such as "T", in 'inputs')");
      }
      DTypeSet set = 0;
      for (const DType dtype : dtypes) set |= SetOf(dtype);
      kernel.constraints.emplace_back(typed - op.attrs.begin(), set);
    }
    table.Declare(std::move(op));
  }
}

void WriteDeclaredOps(const OpTable& table, JsonWriter& out) {
  out.BeginObject();
  for (const auto& [name, op] : table.declared()) {
    out.Key(name).BeginObject().Member("stateful", op->is_stateful);
    const auto built_in = OpTable().Find(name);
    if (op->has_signature && !built_in) {
      out.Member("inputs", SpellArgs(*op, op->inputs));
      out.Member("outputs", SpellArgs(*op, op->outputs));
    }
    WriteKernels(*op, built_in ? std::min(built_in->kernels.size(), op->kernels.size()) : 0, out);
    out.EndObject();
  }
  out.EndObject();
}

}  // namespace podsim
