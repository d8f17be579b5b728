#include "podsim/sim/formats/graphs/graph_proto.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/graphs/tpu_attrs.h"
#include "podsim/sim/formats/support/proto_file.h"
#include "podsim/sim/model/graphs/attrs.h"

namespace podsim {
namespace {

constexpr int kFirstRefType = 100;

DType DTypeOf(int type) { return static_cast<DType>(type % kFirstRefType); }

// TensorFlow widens small types in its lists. Their low bytes are the element.
template <typename Element, typename List>
Bytes Pack(const List& values) {
  Bytes bytes(values.size() * sizeof(Element));
  for (int i = 0; i < values.size(); ++i) {
    const auto element = static_cast<Element>(values[i]);
    std::memcpy(bytes.data() + (i * sizeof(Element)), &element, sizeof(Element));
  }
  return bytes;
}

Bytes ListedValues(const proto::Tensor& tensor, DType dtype) {
  switch (dtype) {
    case DType::kF32:
      return Pack<float>(tensor.float_val());
    case DType::kF64:
      return Pack<double>(tensor.double_val());
    case DType::kF16:
    case DType::kBf16:
      return Pack<uint16_t>(tensor.half_val());
    case DType::kPred:
      return Pack<uint8_t>(tensor.bool_val());
    case DType::kS8:
    case DType::kU8:
      return Pack<uint8_t>(tensor.int_val());
    case DType::kS16:
    case DType::kU16:
      return Pack<uint16_t>(tensor.int_val());
    case DType::kS64:
      return Pack<int64_t>(tensor.int64_val());
    case DType::kU32:
      return Pack<uint32_t>(tensor.uint32_val());
    case DType::kU64:
      return Pack<uint64_t>(tensor.uint64_val());
    default:
      return Pack<int32_t>(tensor.int_val());
  }
}

AttrValue Convert(const std::string& text) { return {text}; }
AttrValue Convert(int64_t number) { return {number}; }
AttrValue Convert(float number) { return {double{number}}; }
AttrValue Convert(bool flag) { return {flag}; }
AttrValue Convert(int type) { return {std::string(NameOf(DTypeOf(type)))}; }
AttrValue Convert(const proto::Callee& function) { return {function.name()}; }

AttrValue Convert(const proto::Shape& shape) {
  if (shape.unknown_rank()) return {};
  std::vector<AttrValue> sizes;
  for (const auto& dim : shape.dim()) sizes.push_back({dim.size()});
  return {std::move(sizes)};
}

AttrValue Convert(const proto::Tensor& tensor) {
  TensorLiteral literal{.dtype = DTypeOf(tensor.dtype())};
  for (const auto& dim : tensor.tensor_shape().dim()) literal.shape.push_back(dim.size());
  const auto* content = reinterpret_cast<const std::byte*>(tensor.tensor_content().data());
  if (IsStandard(literal.dtype) && tensor.tensor_content().empty()) {
    Bytes& listed = literal.values.emplace<TensorLiteral::Repeating>().first;
    listed = ListedValues(tensor, literal.dtype);
    // TensorFlow ignores values beyond the shape.
    listed.resize(std::min<size_t>(listed.size(), literal.ValueBytes()));
  } else if (IsStandard(literal.dtype)) {
    literal.values = Bytes(content, content + tensor.tensor_content().size());
  }
  return {std::make_shared<const TensorLiteral>(std::move(literal))};
}

AttrValue Convert(const proto::Value::List& list) {
  std::vector<AttrValue> items;
  const auto add = [&](const auto& values) {
    for (const auto& value : values) items.push_back(Convert(value));
  };
  add(list.s());
  add(list.i());
  add(list.f());
  add(list.b());
  add(list.type());
  add(list.shape());
  add(list.tensor());
  add(list.func());
  return {std::move(items)};
}

AttrValue Convert(const proto::Value& value) {
  if (value.has_s()) return Convert(value.s());
  if (value.has_i()) return Convert(value.i());
  if (value.has_f()) return Convert(value.f());
  if (value.has_b()) return Convert(value.b());
  if (value.has_type()) return Convert(static_cast<int>(value.type()));
  if (value.has_shape()) return Convert(value.shape());
  if (value.has_tensor()) return Convert(value.tensor());
  if (value.has_func()) return Convert(value.func());
  if (value.has_placeholder()) return {Cat("$", value.placeholder())};
  // A dtype of a later TensorFlow is no member of the enum. Its number names it in messages.
  const auto& unknown = value.unknown_fields();
  const bool is_later_dtype =
      !unknown.empty() && unknown.field(0).number() == proto::Value::kTypeFieldNumber &&
      unknown.field(0).type() == google::protobuf::UnknownField::TYPE_VARINT;
  if (is_later_dtype) return {Cat("DataType ", unknown.field(0).varint())};
  return Convert(value.list());
}

NodeDef Convert(const proto::Node& message) {
  NodeDef node{.name = message.name(),
               .op = message.op(),
               .inputs = {message.input().begin(), message.input().end()},
               .device = message.device()};
  for (const proto::Attr& attr : message.attr()) {
    if (attr.key() != "_class") {
      node.attrs.emplace_back(attr.key(), Convert(attr.value()));
      // A tensor holds no strings, and a checkpoint's keys are needed.
      if (const auto& strings = attr.value().tensor().string_val(); !strings.empty())
        node.attrs.emplace_back("_strings", ListAttr(strings));
      continue;
    }
    for (std::string_view entry : attr.value().list().s()) {
      if (Consume(entry, "loc:@")) node.colocate_with.emplace_back(entry);
    }
  }
  DecodeTpuAttrs(node);
  return node;
}

int AttrPosition(OpDef& op, const std::string& name, OpDef::Attr::Kind kind) {
  if (name.empty()) return -1;
  const auto found = std::find_if(op.attrs.begin(), op.attrs.end(), [&](const OpDef::Attr& attr) {
    return attr.name == name && attr.kind == kind;
  });
  const auto position = static_cast<int>(found - op.attrs.begin());
  if (found == op.attrs.end()) op.attrs.push_back({.name = name, .kind = kind});
  return position;
}

OpDef Convert(const proto::Signature& signature) {
  using Kind = OpDef::Attr::Kind;
  OpDef op{.name = signature.name(), .has_signature = true, .is_stateful = signature.is_stateful()};
  const auto convert = [&](const proto::Signature::Arg& arg) -> OpDef::Arg {
    if (!arg.type_list_attr().empty()) {
      return {.type_attr = AttrPosition(op, arg.type_list_attr(), Kind::kTypeList)};
    }
    return {DTypeOf(arg.type()), AttrPosition(op, arg.type_attr(), Kind::kType),
            AttrPosition(op, arg.number_attr(), Kind::kCount), arg.is_ref()};
  };
  for (const auto& arg : signature.input_arg()) op.inputs.push_back(convert(arg));
  for (const auto& arg : signature.output_arg()) {
    op.outputs.push_back(convert(arg));
    op.output_names.push_back(arg.name());
  }
  return op;
}

}  // namespace

std::optional<AttrValue> DemangleAttr(std::string_view text) {
  if (Consume(text, "tfdtype$")) {
    const std::optional<DType> dtype = ParseDType(text);
    return AttrValue{std::string(dtype ? NameOf(*dtype) : text)};
  }
  if (Consume(text, "tfshape$")) {
    proto::Shape shape;
    ParseProtoText(text, "", "a shape", shape);
    return Convert(shape);
  }
  if (Consume(text, "tftensor$")) {
    proto::Tensor tensor;
    ParseProtoText(text, "", "a tensor", tensor);
    return Convert(tensor);
  }
  return std::nullopt;
}

Graph FromProto(const proto::GraphDef& message) {
  Graph graph;
  graph.Reserve(message.node_size());
  for (const proto::Node& node : message.node()) graph.Add(Convert(node));
  for (const proto::Function& function : message.library().function()) {
    FunctionDef converted{.signature = Convert(function.signature())};
    for (const proto::Node& node : function.node_def()) converted.body.push_back(Convert(node));
    for (const auto& arg : function.signature().input_arg()) converted.args.push_back(arg.name());
    std::map<std::string, std::string> returned;
    for (const proto::Naming& result : function.ret()) returned[result.key()] = result.value();
    for (const std::string& name : converted.signature.output_names)
      converted.results.push_back(returned[name]);
    for (const proto::Naming& effect : function.control_ret())
      converted.results.push_back(Cat("^", effect.value()));
    graph.AddFunction(std::move(converted));
  }
  return graph;
}

}  // namespace podsim
