#include "podsim/sim/lowering/json/kernel_json.h"

#include <algorithm>

#include "podsim/sim/base/limits.h"

namespace podsim {
namespace {

struct KernelInput : KernelSpec {};

struct KeysOfKernel {
  std::vector<std::string_view> required;
  std::vector<std::string_view> optional;
};

KeysOfKernel KeysOf(KernelOp op) {
  switch (op) {
    case KernelOp::kMatmul:
    case KernelOp::kBatchMatmul:
      return {{"m", "n", "k"}, {"batch"}};
    case KernelOp::kAttention:
      return {{"seq", "heads", "head_dim"}, {"batch", "kv_heads", "causal", "backward"}};
    case KernelOp::kElementwise:
    case KernelOp::kNorm:
    case KernelOp::kSoftmax:
      break;
  }
  return {{"rows", "cols"}, {"bytes", "kernel"}};
}

}  // namespace

template <>
struct Table<KernelInput> {
  static constexpr std::string_view kName = "kernel";
  static Fields<KernelInput> Make() {
    using K = KernelSpec;
    using Extent = RangeCodec<0, limits::kElements, int64_t>;
    return {
        Required<&K::op, EnumCodec<KernelOp, kKernelOpNames>>("op", "The kind of kernel."),
        Required<&K::precision>("dtype", "Of its operands, or \"tf32\"."),
        Optional<&K::batch, Extent>("batch", "Of a product or of attention."),
        Optional<&K::m, Extent>("m", "A product is [m,k] x [k,n]."),
        Optional<&K::n, Extent>("n", "A product is [m,k] x [k,n]."),
        Optional<&K::k, Extent>("k", "A product is [m,k] x [k,n]."),
        Optional<&K::seq, Extent>("seq", "Of attention: the tokens of a sequence."),
        Optional<&K::heads, Extent>("heads", "Of attention."),
        Optional<&K::kv_heads, Extent>("kv_heads", "Of attention. Default: heads."),
        Optional<&K::head_dim, Extent>("head_dim", "Of attention."),
        Optional<&K::causal>("causal", "Whether attention masks later tokens."),
        Optional<&K::backward>("backward", "Whether it is attention's gradient."),
        Optional<&K::rows, Extent>("rows", "Of the other ops."),
        Optional<&K::cols, Extent>("cols", "Of the other ops."),
        Optional<&K::bytes, BytesCodec>("bytes", "Read and written. Default: one array of each."),
        Optional<&K::name>("kernel", "Which element-wise kernel it is, such as \"add\".")};
  }
};

Precision Codec<Precision>::Read(Json json) {
  const std::string name = Lower(json.AsString());
  const std::optional<DType> dtype = ParseDType(name);
  if (name == "fp8") return Precision::kF8;
  if (name == "fp16") return Precision::kF16;
  if (name == "fp32" || dtype == DType::kF32) return Precision::kF32;
  // Any other dtype would be given a precision whose elements have another size.
  const bool has_own_precision = dtype && PrecisionOf(*dtype) != Precision::kF32 &&
                                 dtype != DType::kC64 && dtype != DType::kC128;
  return has_own_precision ? PrecisionOf(*dtype)
                           : EnumCodec<Precision, kPrecisionNames>::Read(json);
}

std::string Codec<Precision>::Schema(SchemaDefinitions& definitions) {
  return Codec<std::string>::Schema(definitions);
}

KernelSpec Codec<KernelSpec>::Read(Json json) {
  const KernelSpec kernel = podsim::Read<KernelInput>(json);
  const std::string_view op = kKernelOpNames.at(static_cast<size_t>(kernel.op));
  const auto [required, optional] = KeysOf(kernel.op);
  for (const Json member : json) {
    const std::string_view key = member.key();
    const bool is_taken = key == "op" || key == "dtype" ||
                          std::ranges::count(required, key) + std::ranges::count(optional, key) > 0;
    if (!is_taken) member.Fail(Cat(op, " takes only ", Join(required), ", ", Join(optional)));
  }
  const bool is_sized_by_bytes = kernel.bytes && !json.Find("rows") && !json.Find("cols");
  for (const std::string_view key : required) {
    if (!json.Find(key) && !is_sized_by_bytes) json.Fail(Cat(op, " needs ", Quoted(key)));
  }
  return kernel;
}

std::string Codec<KernelSpec>::Schema(SchemaDefinitions& definitions) {
  return Codec<KernelInput>::Schema(definitions);
}

bool IsKeyOfAKernel(std::string_view key) {
  return std::ranges::count(FieldsOf<KernelInput>(), key, &AnyField::key) > 0;
}

}  // namespace podsim
