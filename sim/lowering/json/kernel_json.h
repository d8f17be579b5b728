// A kernel by its sizes, as a `compute` op and a file of timings give it.
#pragma once

#include <string_view>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/kernels/kernel_spec.h"

namespace podsim {

// A precision's name, or any spelling of a dtype. Here "f32" is plain f32, and not TF32.
template <>
struct Codec<Precision> {
  PODSIM_CODEC_FUNCTIONS(Precision);
};

// It needs each size of its op, and takes no other op's.
template <>
struct Codec<KernelSpec> {
  PODSIM_CODEC_FUNCTIONS(KernelSpec);
};

bool IsKeyOfAKernel(std::string_view key);

}  // namespace podsim
