#include "podsim/sim/formats/mlir/mlir_nodes.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/graphs/attrs.h"

namespace podsim {
namespace {

AttrValue TypeAttr(DType dtype) { return {std::string(NameOf(dtype))}; }
AttrValue ShapeAttr(const MlirType& type) {
  return type.shape ? ListAttr(*type.shape) : AttrValue();
}

DType HeldBy(const MlirType& resource) {
  return resource.held == DType::kUnknown ? DType::kF32 : resource.held;
}

bool IsTypeList(const OpDef& def, const OpDef::Arg& arg) {
  return arg.type_attr >= 0 && def.attrs[arg.type_attr].kind == OpDef::Attr::Kind::kTypeList;
}

bool CountSuits(const OpDef& def, const std::vector<OpDef::Arg>& args, size_t count) {
  int64_t least = 0;
  bool has_list = false;
  for (const OpDef::Arg& arg : args) {
    has_list |= arg.count_attr >= 0 || IsTypeList(def, arg);
    if (arg.count_attr >= 0) {
      least += def.attrs[arg.count_attr].least_count;
    } else if (!IsTypeList(def, arg)) {
      ++least;
    }
  }
  return has_list ? std::cmp_greater_equal(count, least) : std::cmp_equal(count, least);
}

// The results are the op's outputs in order, and a list takes those that the others leave. With
// several lists there is no telling, and the attrs stay as written.
void DeriveFromResults(const OpDef& def, const std::vector<AttrValue>& types, NodeDef& node) {
  const auto is_list = [&](const OpDef::Arg& arg) {
    return arg.count_attr >= 0 || IsTypeList(def, arg);
  };
  if (std::ranges::count_if(def.outputs, is_list) > 1) return;
  if (!CountSuits(def, def.outputs, types.size())) return;
  auto first = types.begin();
  for (const OpDef::Arg& arg : def.outputs) {
    const int64_t length = is_list(arg) ? std::ssize(types) - std::ssize(def.outputs) + 1 : 1;
    if (arg.count_attr >= 0) SetAttr(node.attrs, def.attrs[arg.count_attr].name, {length});
    if (IsTypeList(def, arg)) {
      SetAttr(node.attrs, def.attrs[arg.type_attr].name,
              {std::vector<AttrValue>(first, first + length)});
    } else if (arg.type_attr >= 0 && length > 0) {
      SetAttr(node.attrs, def.attrs[arg.type_attr].name, *first);
    }
    first += length;
  }
}

}  // namespace

NodeDef NodeForArgument(const MlirArg& arg) {
  const bool is_variable = arg.type.dtype == DType::kResource;
  return {.op = is_variable ? "VarHandleOp" : "Placeholder",
          .device = NodeAttrs(arg.attrs).Text("tf.device").value_or(""),
          .attrs = {{"dtype", TypeAttr(is_variable ? HeldBy(arg.type) : arg.type.dtype)},
                    {"shape", ShapeAttr(arg.type)},
                    {"_is_argument", {true}}}};
}

std::shared_ptr<const OpDef> FindMlirOpDef(const std::string& name, const MlirOp& op) {
  // TensorFlow registers these for its own tests, and its MLIR dialect does not define them.
  constexpr auto kTestOps = std::to_array<std::string_view>(
      {"A", "B", "Attr", "Binary", "Foo1", "Foo2", "Foo3", "None", "Old", "Simple", "Unary"});
  std::shared_ptr<const OpDef> def = OpTable().Find(name);
  if (def == nullptr || std::ranges::count(kTestOps, name) > 0) return nullptr;
  // The dialect is also looser than the registry about the ops that only the TPU passes make.
  const bool is_of_tpu_passes = name.find("TPU") != std::string::npos || name.starts_with("_Xla");
  const bool suits = CountSuits(*def, def->inputs, op.operands.size()) &&
                     CountSuits(*def, def->outputs, op.result_types.size());
  return is_of_tpu_passes && !suits ? nullptr : def;
}

OpDef StandInDef(const std::string& name) {
  using enum OpDef::Attr::Kind;
  return {.name = name,
          .has_signature = true,
          .attrs = {{"_operands", kTypeList}, {"_results", kTypeList}},
          .inputs = {{.type_attr = 0}},
          .outputs = {{.type_attr = 1}}};
}

void DeriveAttrs(const OpDef& def, const MlirOp& op, NodeDef& node) {
  // The graph's checker infers these from the inputs.
  for (const OpDef::Arg& arg : def.inputs) {
    if (arg.type_attr < 0 || arg.count_attr >= 0 || IsTypeList(def, arg)) continue;
    const std::string& name = def.attrs[arg.type_attr].name;
    std::erase_if(node.attrs, [&](const auto& attr) { return attr.first == name; });
  }
  std::vector<AttrValue> types;
  std::vector<AttrValue> shapes;
  for (const MlirType& type : op.result_types) {
    types.push_back(TypeAttr(type.dtype));
    shapes.push_back(ShapeAttr(type));
  }
  SetAttr(node.attrs, "_output_shapes", {shapes});
  DeriveFromResults(def, types, node);
  if (node.op != "VarHandleOp" || op.result_types.empty()) return;
  SetAttr(node.attrs, "dtype", TypeAttr(HeldBy(op.result_types[0])));
  SetAttr(node.attrs, "shape", shapes[0]);
}

bool IsTpuCluster(const MlirOp& op) {
  if (op.op != "tf_device.cluster" && op.op != "tf_device.cluster_func") return false;
  const NodeAttrs attrs(op.attrs);
  if (const std::optional<std::string> type = attrs.Text("_xla_compile_device_type"))
    return type == "TPU";
  if (attrs.Find("_tpu_replicate") != nullptr) return true;
  return attrs.Find("num_cores_per_replica") != nullptr &&
         attrs.Text("device").value_or("").empty();
}

std::string MistakeInTpuCluster(const MlirOp& op) {
  const NodeAttrs attrs(op.attrs);
  const auto has = [&](const char* key) { return attrs.Find(key) != nullptr; };
  if (has("num_cores_per_replica") && !attrs.Integer("num_cores_per_replica"))
    return "needs an integer as its num_cores_per_replica";
  if (has("topology") && !attrs.Text("topology")) return "needs a string as its topology";
  if (has("device_assignment") && !attrs.Integers("device_assignment"))
    return "needs a list of integers as its device_assignment";
  constexpr auto kMarkers = std::to_array<std::string_view>(
      {"", "STEP_MARK_AT_ENTRY", "STEP_MARK_AT_TOP_LEVEL_WHILE_LOOP",
       "STEP_MARK_AT_SECOND_LEVEL_WHILE_LOOP", "STEP_MARK_NONE"});
  if (has("step_marker_location") &&
      std::ranges::count(kMarkers, attrs.Text("step_marker_location").value_or("?")) == 0)
    return "has a step_marker_location that XLA does not know";
  for (const auto& [key, count] :
       {std::pair("input_sharding_configuration", op.operands.size()),
        std::pair("output_sharding_configuration", op.result_types.size())}) {
    if (!has(key)) continue;
    const auto* list = attrs.Find(key)->get<std::vector<AttrValue>>();
    if (list == nullptr || list->size() != count || attrs.Texts(key).size() != count)
      return Cat("needs a list of ", Counted(static_cast<int64_t>(count), "string"), " as its ",
                 key);
  }
  return "";
}

}  // namespace podsim
