// An op's args take their dtypes and lengths from attrs, such as T and N, which a node may leave
// out. Each attr is bound to the first of these that gives it a value: the node's own attr, the
// number and dtypes of its inputs, and the op's default. The args are then expanded to tensors.
#include "podsim/sim/model/graphs/signature.h"

#include <algorithm>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/check.h"

namespace podsim {
namespace {

using Kind = OpDef::Attr::Kind;
// Dtypes by number, or one count.
using Binding = std::optional<std::vector<int64_t>>;

template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return Refuse(Reason::kInvalidGraph, pieces...);
}

absl::StatusOr<int64_t> DTypeNumber(const OpDef::Attr& attr, const AttrValue& value) {
  const auto* name = value.get<std::string>();
  if (name == nullptr) return Invalid("needs a dtype's name in its attr ", Quoted(attr.name));
  if (const std::optional<DType> dtype = ParseDType(*name)) return static_cast<int64_t>(*dtype);
  return Invalid("has, in its attr ", Quoted(attr.name), ", the ",
                 Unknown("dtype", *name, DTypeSpellings()));
}

absl::StatusOr<std::vector<int64_t>> ReadBinding(const OpDef::Attr& attr, const AttrValue& value) {
  if (attr.kind == Kind::kCount) {
    const auto* count = value.get<int64_t>();
    if (count == nullptr || *count < 0 || *count > limits::kNodeOutputs) {
      return Invalid("needs a count, within the limit of ", limits::kNodeOutputs, ", in its attr ",
                     Quoted(attr.name));
    }
    return std::vector{*count};
  }
  const auto* list = value.get<std::vector<AttrValue>>();
  if (attr.kind == Kind::kTypeList && list == nullptr) {
    return Invalid("needs a list of dtypes in its attr ", Quoted(attr.name));
  }
  const absl::Span<const AttrValue> items =
      attr.kind == Kind::kType ? absl::MakeConstSpan(&value, 1) : absl::MakeConstSpan(*list);
  std::vector<int64_t> dtypes;
  for (const AttrValue& item : items) {
    PODSIM_ASSIGN_OR_RETURN(const int64_t dtype, DTypeNumber(attr, item));
    dtypes.push_back(dtype);
  }
  return dtypes;
}

class Inference {
 public:
  Inference(const OpDef& op, const Graph& graph, int node, absl::Span<const TensorType> given)
      : op_(op), graph_(graph), node_(node), given_(given), bindings_(op.attrs.size()) {}

  absl::Status Fill(DType implied, Signature& signature) {
    for (size_t i = 0; i < op_.attrs.size(); ++i) {
      if (const AttrValue* value = graph_.attr(node_, op_.attrs[i].name)) {
        PODSIM_ASSIGN_OR_RETURN(bindings_[i], ReadBinding(op_.attrs[i], *value));
      }
    }
    PODSIM_RETURN_IF_ERROR(BindLengths());
    BindDTypesFromInputs();
    PODSIM_RETURN_IF_ERROR(BindTheRest(implied));
    for (size_t i = 0; i < op_.attrs.size(); ++i) {
      PODSIM_ASSIGN_OR_RETURN(const DTypeSet dtypes, CheckAttr(i));
      signature.attr_dtypes.push_back(dtypes);
    }
    signature.inputs = Expand(op_.inputs);
    signature.outputs = Expand(op_.outputs);
    return CheckInputs(signature.inputs);
  }

 private:
  // The attr that gives the arg's length, or -1 for a single tensor.
  int LengthAttr(const OpDef::Arg& arg) const {
    const bool is_list = arg.type_attr >= 0 && op_.attrs[arg.type_attr].kind == Kind::kTypeList;
    return is_list ? arg.type_attr : arg.count_attr;
  }

  int64_t Length(const OpDef::Arg& arg) const {
    const int attr = LengthAttr(arg);
    if (attr < 0) return 1;
    if (!bindings_[attr]) return 0;
    return attr == arg.count_attr ? bindings_[attr]->front() : std::ssize(*bindings_[attr]);
  }

  // For each input whose length is not yet known, the attr that gives it.
  std::vector<int> UnboundLengths() const {
    std::vector<int> attrs;
    for (const OpDef::Arg& arg : op_.inputs) {
      const int attr = LengthAttr(arg);
      if (attr >= 0 && !bindings_[attr]) attrs.push_back(attr);
    }
    return attrs;
  }

  // One attr may take its length from the inputs that are left over. Several inputs may share it.
  absl::Status BindLengths() {
    const auto are_different = [](const std::vector<int>& attrs) {
      return std::adjacent_find(attrs.begin(), attrs.end(), std::not_equal_to()) != attrs.end();
    };
    std::vector<int> unbound = UnboundLengths();
    if (are_different(unbound)) {
      for (const int attr : unbound) bindings_[attr] = op_.attrs[attr].default_value;
      unbound = UnboundLengths();
      if (are_different(unbound)) return Missing(unbound[0]);
    }
    int64_t taken = 0;
    for (const OpDef::Arg& arg : op_.inputs) taken += Length(arg);
    const int64_t left = std::ssize(given_) - taken;
    const int64_t lists = std::ssize(unbound);
    const bool fits = lists == 0 ? left == 0 : left >= 0 && left % lists == 0;
    if (!fits) {
      return Invalid("takes ", lists == 0 ? "" : "whole lists and ", Counted(taken, "input"),
                     ", but is given ", given_.size());
    }
    if (lists > 0) {
      const int64_t length = left / lists;
      const bool is_count = op_.attrs[unbound[0]].kind == Kind::kCount;
      // A list of dtypes starts as that many unknown ones.
      bindings_[unbound[0]] = is_count ? std::vector{length} : std::vector<int64_t>(length);
    }
    return absl::OkStatus();
  }

  void BindDTypesFromInputs() {
    constexpr auto kUnknown = static_cast<int64_t>(DType::kUnknown);
    static_assert(kUnknown == 0, "a new binding is filled with zeros");
    int64_t first_input = 0;
    for (const OpDef::Arg& arg : op_.inputs) {
      const int64_t length = Length(arg);
      for (int64_t i = 0; i < length && arg.type_attr >= 0; ++i) {
        Binding& binding = bindings_[arg.type_attr];
        if (!binding) binding.emplace(1);
        const bool is_type_list = LengthAttr(arg) == arg.type_attr;
        int64_t& dtype = (*binding)[is_type_list ? i : 0];
        if (dtype == kUnknown) dtype = static_cast<int64_t>(given_[first_input + i].dtype);
      }
      first_input += length;
    }
  }

  absl::Status BindTheRest(DType implied) {
    for (size_t i = 0; i < op_.attrs.size(); ++i) {
      const OpDef::Attr& attr = op_.attrs[i];
      if (bindings_[i]) continue;
      const bool follows = attr.name == "dtype" && attr.kind == Kind::kType;
      if (follows && implied != DType::kUnknown) {
        bindings_[i] = std::vector{static_cast<int64_t>(implied)};
      } else if (attr.default_value) {
        bindings_[i] = attr.default_value;
      } else {
        return Missing(i);
      }
    }
    return absl::OkStatus();
  }

  absl::Status Missing(size_t attr) const {
    return Invalid("needs the attr ", Quoted(op_.attrs[attr].name),
                   ", which has no default and does not follow from its inputs");
  }

  absl::StatusOr<DTypeSet> CheckAttr(size_t position) const {
    const OpDef::Attr& attr = op_.attrs[position];
    const std::vector<int64_t>& values = *bindings_[position];
    if (attr.kind == Kind::kCount) {
      if (values[0] >= attr.least_count) return 0;
      return Invalid("needs ", Quoted(attr.name), " to be at least ", attr.least_count,
                     ", but it is ", values[0]);
    }
    DTypeSet held = 0;
    for (const int64_t number : values) {
      const auto dtype = static_cast<DType>(number);
      if (dtype == DType::kUnknown) continue;
      if (attr.allowed != 0 && (attr.allowed & SetOf(dtype)) == 0) {
        return Invalid("is not defined for ", attr.name, "=", NameOf(dtype));
      }
      held |= SetOf(dtype);
    }
    return held;
  }

  std::vector<TensorType> Expand(const std::vector<OpDef::Arg>& args) const {
    std::vector<TensorType> types;
    for (const OpDef::Arg& arg : args) {
      for (int64_t i = 0, length = Length(arg); i < length; ++i) {
        const int64_t position = LengthAttr(arg) == arg.type_attr ? i : 0;
        const DType dtype = arg.type_attr < 0
                                ? arg.dtype
                                : static_cast<DType>((*bindings_[arg.type_attr])[position]);
        types.push_back({dtype, arg.is_ref});
      }
    }
    return types;
  }

  absl::Status CheckInputs(const std::vector<TensorType>& wanted) const {
    for (size_t i = 0; i < wanted.size(); ++i) {
      const TensorType got = given_[i];
      if (got.dtype == DType::kUnknown) continue;
      const bool lacks_ref = wanted[i].is_ref && !got.is_ref;
      if (got.dtype == wanted[i].dtype && !lacks_ref) continue;
      return Invalid("needs ", lacks_ref ? "a ref to " : "", NameOf(wanted[i].dtype), " as input ",
                     i, ", but ", Quoted(graph_.label(graph_.inputs(node_)[i].label)), " gives ",
                     lacks_ref ? "a plain " : "", NameOf(got.dtype));
    }
    return absl::OkStatus();
  }

  const OpDef& op_;
  const Graph& graph_;
  int node_;
  absl::Span<const TensorType> given_;
  std::vector<Binding> bindings_;
};

}  // namespace

std::optional<int> Signature::KernelPriority(std::string_view device_type) const {
  std::optional<int> own;
  std::optional<int> fallback;
  for (const OpDef::Kernel& kernel : op->kernels) {
    const bool is_own = kernel.device_type == device_type;
    if (!is_own && kernel.device_type != "DEFAULT") continue;
    const bool accepts = std::all_of(
        kernel.constraints.begin(), kernel.constraints.end(),
        [&](const auto& limit) { return (attr_dtypes.at(limit.first) & ~limit.second) == 0; });
    std::optional<int>& best = is_own ? own : fallback;
    if (accepts) best = std::max(best.value_or(kernel.priority), kernel.priority);
  }
  return own ? own : fallback;
}

absl::StatusOr<Signature> InferSignature(std::shared_ptr<const OpDef> op, const Graph& graph,
                                         int node, absl::Span<const TensorType> inputs,
                                         DType implied) {
  Signature signature{.op = std::move(op)};
  if (signature.op->has_signature) {
    PODSIM_RETURN_IF_ERROR(Inference(*signature.op, graph, node, inputs).Fill(implied, signature));
    return signature;
  }
  for (const TensorType input : inputs) signature.inputs.push_back({input.dtype, false});
  signature.outputs.emplace_back();
  return signature;
}

}  // namespace podsim
