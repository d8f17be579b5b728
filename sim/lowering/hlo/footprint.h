// The bytes that arrays take.

#pragma once

#include <cstdint>
#include <string>

#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// A TPU's VMEM.
inline constexpr int64_t kOnChipMemorySpace = 1;
inline constexpr int64_t kHostMemorySpace = 5;

// Such as "f32[2,4]", with the element type that is stored. "f32[2,4]/2" keeps half of that.
std::string TypeOf(const FlowValue& value);
// Without padding.
int64_t BytesOfElements(const FlowValue& value, int64_t elements);
int64_t DenseBytes(const FlowValue& value);
// With the tiles of its layout. One that has none gets a TPU's, if `assumes_tiles`, in the order
// of dimensions that pads least.
int64_t PaddedBytes(const FlowValue& value, bool assumes_tiles);
// False for the host's memory, for on-chip memories where the devices have them, and for an array
// that is never stored.
bool IsInDeviceMemory(const Dataflow& flow, int value);

// What a value takes of a device's memory, and that rounded up as the device allocates it.
int64_t BytesOnDevice(const Dataflow& flow, int value, const DeviceFigures& figures);
int64_t AllocatedBytes(const Dataflow& flow, int value, const DeviceFigures& figures);

}  // namespace podsim
