#include "podsim/sim/placement/internal/xla_exclusions.h"

#include <algorithm>

namespace podsim {
namespace {

bool IsAmong(std::string_view op, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, op) > 0;
}

bool HasTensorOf(const Signature& signature, DType dtype) {
  return std::ranges::count(signature.inputs, dtype, &TensorType::dtype) > 0 ||
         std::ranges::count(signature.outputs, dtype, &TensorType::dtype) > 0;
}

bool AttrIsWithin(const Signature& signature, std::string_view name, DTypeSet allowed) {
  const auto& attrs = signature.op->attrs;
  const auto attr = std::ranges::find(attrs, name, &OpDef::Attr::name);
  return attr == attrs.end() || (signature.attr_dtypes[attr - attrs.begin()] & ~allowed) == 0;
}

bool XlaCompiles(std::string_view op, const Signature& signature) {
  if (op == "NoOp" || op == "IdentityN") return true;
  // XLA's devices run these with plain kernels.
  const bool only_runs = IsAmong(op, {"VarHandleOp", "Placeholder", "PlaceholderV2", "_Arg",
                                      "DestroyResourceOp", "FIFOQueueV2"}) ||
                         op.find("Iterator") != std::string_view::npos || op.ends_with("Dataset") ||
                         op.starts_with("Optional");
  if (only_runs) return false;
  const bool has_xla_kernel =
      std::ranges::count(signature.op->kernels, "XLA_GPU", &OpDef::Kernel::device_type) > 0;
  if (!has_xla_kernel) return false;
  if (op == "ListDiff")
    return AttrIsWithin(signature, "T", SetOf(DType::kS32) | SetOf(DType::kS64));
  const bool takes_narrow_seeds = IsAmong(
      op, {"StatelessMultinomial", "StatelessParameterizedTruncatedNormal", "StatelessRandomNormal",
           "StatelessRandomUniform", "StatelessRandomUniformFullInt", "StatelessRandomUniformInt",
           "StatelessTruncatedNormal"});
  return !takes_narrow_seeds || AttrIsWithin(signature, "Tseed", SetOf(DType::kS32));
}

}  // namespace

std::string_view WhyXlaLeavesOut(std::string_view op, const Signature& signature,
                                 bool is_on_xla_device) {
  if (HasTensorOf(signature, DType::kString)) return "XLA has no strings";
  if (std::ranges::any_of(signature.inputs, &TensorType::is_ref) ||
      std::ranges::any_of(signature.outputs, &TensorType::is_ref))
    return "XLA has no ref variables";
  if (!XlaCompiles(op, signature)) return "XLA has no kernel for its op";
  if (op == "CollectiveReduceV2" || op == "Unique")
    return "only a function that asks for XLA compiles its op";
  if (is_on_xla_device) return "";
  if (IsAmong(op, {"Multinomial", "RandomShuffle", "RandomStandardNormal", "RandomUniform",
                   "RandomUniformInt", "TruncatedNormal"}))
    return "XLA would draw other random numbers";
  if (IsAmong(op, {"MatrixInverse", "MatrixSolve", "Qr", "ResizeBilinearGrad", "SelfAdjointEigV2",
                   "Svd"}))
    return "XLA's kernel for its op is slow or inexact";
  if (op == "CheckNumerics") return "XLA would drop its check";
  if (op.starts_with("TensorArray") || HasTensorOf(signature, DType::kVariant))
    return "a tensor array or a variant cannot cross a cluster's border";
  return "";
}

}  // namespace podsim
