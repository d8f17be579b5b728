#include "podsim/fakes/dlpack.h"

#include <dlpack/dlpack.h>

#include <climits>
#include <cstring>
#include <numeric>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/model/device_name.h"

namespace podsim {
namespace {

// kDLBool, which DLPack has from version 0.8.
constexpr uint8_t kBoolCode = 6;

bool HasCode(DType dtype) { return IsStandard(dtype) || IsComplex(dtype); }

// For a dtype that has one.
uint8_t CodeOf(DType dtype) {
  if (IsComplex(dtype)) return kDLComplex;
  if (dtype == DType::kPred) return kBoolCode;
  const char family = NameOf(dtype)[0];
  if (family == 's' || family == 'u') return family == 's' ? kDLInt : kDLUInt;
  return family == 'b' ? kDLBfloat : kDLFloat;
}

absl::StatusOr<DType> DTypeOf(const DLDataType& type) {
  for (int number = 1; number < kDTypeCount && type.lanes == 1; ++number) {
    const auto dtype = static_cast<DType>(number);
    if (HasCode(dtype) && CodeOf(dtype) == type.code && CHAR_BIT * SizeOf(dtype) == type.bits)
      return dtype;
  }
  return Refuse(Reason::kUnsupported, "podsim holds no values of DLPack's type code ",
                int{type.code}, " with ", int{type.bits}, " bits and ",
                Counted(type.lanes, "lane"));
}

struct Export {
  DLManagedTensor managed{};
  Shape shape;
  Shape strides;
  // DLPack asks for data on a boundary of 256 bytes.
  struct alignas(256) Block {
    std::array<std::byte, 256> bytes;
  };
  std::vector<Block> blocks;
};

void DeleteExport(DLManagedTensor* managed) { delete static_cast<Export*>(managed->manager_ctx); }

}  // namespace

absl::StatusOr<DLPackDevice> ToDLPackDevice(std::string_view device_name) {
  PODSIM_ASSIGN_OR_RETURN(const DeviceName name, DeviceName::Parse(device_name));
  if (name.type == "CPU" || name.type == "GPU")
    return DLPackDevice{name.type == "CPU" ? kDLCPU : kDLCUDA, name.id.value_or(0)};
  return Refuse(Reason::kMisuse, "DLPack has no device for ", Quoted(device_name),
                ": only CPU and GPU map to one");
}

absl::StatusOr<std::string> FromDLPackDevice(DLPackDevice device) {
  if (device.type == kDLCPU) return "CPU:0";
  if (device.type == kDLCUDA && device.id >= 0) return Cat("GPU:", device.id);
  return Refuse(Reason::kMisuse, "DLPack's device ", device.id, " of type ", device.type,
                " is no CPU or CUDA device");
}

void DLPackDeleter::operator()(DLManagedTensor* tensor) const {
  if (tensor->deleter != nullptr) tensor->deleter(tensor);
}

absl::StatusOr<DLPackTensor> ToDLPack(const Tensor& tensor, std::string_view device_name) {
  PODSIM_ASSIGN_OR_RETURN(const DLPackDevice device, ToDLPackDevice(device_name));
  if (!tensor.has_values())
    return Refuse(Reason::kMisuse, "the tensor ", tensor.TypeString(), " has no values to export");
  if (!HasCode(tensor.dtype()))
    return Refuse(Reason::kUnsupported, "podsim does not export ", NameOf(tensor.dtype()),
                  " to DLPack");
  auto* owner = new Export{.shape = tensor.shape(), .strides = StridesOf(tensor.shape())};
  owner->managed.manager_ctx = owner;
  owner->managed.deleter = DeleteExport;
  DLPackTensor exported(&owner->managed);
  owner->blocks.resize((tensor.bytes().size() / sizeof(Export::Block)) + 1);
  auto* data = reinterpret_cast<std::byte*>(owner->blocks.data());
  std::copy(tensor.bytes().begin(), tensor.bytes().end(), data);
  exported->dl_tensor = {
      data,
      {static_cast<DLDeviceType>(device.type), device.id},
      static_cast<int>(owner->shape.size()),
      {CodeOf(tensor.dtype()), static_cast<uint8_t>(CHAR_BIT * SizeOf(tensor.dtype())), 1},
      owner->shape.data(),
      owner->strides.data(),
      0};
  return exported;
}

absl::StatusOr<Tensor> FromDLPack(const DLManagedTensor& managed) {
  const DLTensor& source = managed.dl_tensor;
  const DLDeviceType where = source.device.device_type;
  const bool is_in_host_memory = where == kDLCPU || where == kDLCUDAHost || where == kDLROCMHost;
  // What podsim exports is in host memory, whatever device it names.
  const bool is_own_export = managed.deleter == DeleteExport;
  if (!is_in_host_memory && !is_own_export) {
    return Refuse(Reason::kUnsupported,
                  "the DLPack tensor is in a real device's memory; copy it to the CPU first");
  }
  PODSIM_ASSIGN_OR_RETURN(const DType dtype, DTypeOf(source.dtype));
  if (source.ndim < 0 || source.ndim > limits::kRank ||
      (source.ndim > 0 && source.shape == nullptr)) {
    return Refuse(Reason::kInvalidTensor, "the DLPack tensor has no shape, or a rank outside 0 to ",
                  limits::kRank);
  }
  const Shape shape(source.shape, source.shape + source.ndim);
  PODSIM_ASSIGN_OR_RETURN(Tensor zeros, Tensor::Filled(dtype, shape, 0));
  if (zeros.element_count() == 0) return zeros;
  if (source.data == nullptr)
    return Refuse(Reason::kInvalidTensor, "the DLPack tensor has no data");
  const Shape strides = source.strides == nullptr
                            ? StridesOf(shape)
                            : Shape(source.strides, source.strides + source.ndim);
  const std::byte* first = static_cast<const std::byte*>(source.data) + source.byte_offset;
  const int size = SizeOf(dtype);
  Bytes bytes(zeros.byte_size());
  Shape index(shape.size());
  for (size_t at = 0; at < bytes.size(); at += size) {
    const int64_t element =
        std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
    std::memcpy(&bytes[at], first + (size * element), size);
    NextIndex(shape, index);
  }
  return Tensor::FromBytes(dtype, shape, std::move(bytes));
}

}  // namespace podsim
