#include "podsim/fakes/dlpack.h"

#include <dlpack/dlpack.h>

#include "podsim/tests/fakes/kit.h"

namespace podsim {
namespace {

TEST(DLPack, EveryDTypeGoesThereAndBack) {
  for (int number = 1; number < kDTypeCount; ++number) {
    const auto dtype = static_cast<DType>(number);
    if (!HasValues(dtype)) continue;
    const Tensor tensor = *Tensor::Random(dtype, {2, 3}, 1);
    if (!IsStandard(dtype) && !IsComplex(dtype)) {
      EXPECT_THAT(ToDLPack(tensor), FailsWith(Reason::kUnsupported));
      continue;
    }
    const DLPackTensor exported = *ToDLPack(tensor, "/job:w/device:GPU:3");
    EXPECT_EQ(exported->dl_tensor.device.device_type, kDLCUDA);
    EXPECT_EQ(exported->dl_tensor.device.device_id, 3);
    EXPECT_EQ(*FromDLPack(*exported), tensor);
  }
}

TEST(DLPack, ReadsStridesAndRefusesRealDeviceMemory) {
  std::array<float, 5> data = {9, 1, 2, 3, 4};
  std::array<int64_t, 2> shape = {2, 2};
  std::array<int64_t, 2> strides = {1, 2};
  DLManagedTensor managed{
      {data.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), strides.data(), 4}};
  EXPECT_THAT(FromDLPack(managed), HoldsValues({1, 3, 2, 4}));
  managed.dl_tensor.device.device_type = kDLCUDA;
  EXPECT_THAT(FromDLPack(managed), Mentions("real device's memory"));
  EXPECT_EQ(*FromDLPackDevice({kDLCPU, 5}), "CPU:0");
  EXPECT_THAT(ToDLPackDevice("TPU:0"), FailsWith(Reason::kMisuse));
}

}  // namespace
}  // namespace podsim
