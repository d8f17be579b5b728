#pragma once

#include <cstdint>

#include "podsim/sim/model/tensor.h"

namespace podsim {

// A TPU keeps a tensor in tiles of 8 by 128 words, and packs narrower elements down the rows.
// `shape` is major to minor.
int64_t TiledBytes(Shape shape, int element_bytes);

// The same where a TPU's compiler is free to choose the order of the dimensions.
int64_t LeastTiledBytes(Shape shape, int element_bytes);
// The same for elements that may be smaller than a byte.
int64_t LeastTiledBytesOfBits(Shape shape, int element_bits);

}  // namespace podsim
