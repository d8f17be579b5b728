#pragma once

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/tpu/create_mesh.h"

namespace podsim {

// The keys of a mesh to create, for a struct that is or derives from MeshOptions.
template <typename Struct>
Fields<Struct> MeshFields() {
  using O = MeshOptions;
  return {Required<&O::shape>("shape", "The size of each logical axis."),
          Optional<&O::dcn_shape>("dcn_shape", "How the slices are arranged."),
          Optional<&O::contiguous_submeshes>("contiguous_submeshes",
                                             "Keeps each host's devices in one block."),
          Optional<&O::allow_split_physical_axes>(
              "allow_split_physical_axes", "Lets a logical axis take part of a physical one.")};
}

}  // namespace podsim
