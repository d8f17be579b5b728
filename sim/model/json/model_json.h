// The JSON forms of dtypes, devices and tensors.
#pragma once

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/model/device_name.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/model/tensor_literal.h"

namespace podsim {

template <>
struct Codec<DType> {
  PODSIM_CODEC_FUNCTIONS(DType);
};
template <>
struct Codec<DeviceRef> {
  PODSIM_CODEC_FUNCTIONS(DeviceRef);
};
template <>
struct Codec<TensorLiteral> {
  PODSIM_CODEC_FUNCTIONS(TensorLiteral);
};

// Writes the member "values", unless the tensor is shape-only.
void WriteValues(const Tensor& tensor, JsonWriter& out);
void WriteTensor(const Tensor& tensor, JsonWriter& out);

}  // namespace podsim
