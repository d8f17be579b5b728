// The ops that TensorFlow's Placer treats in a special way.
#pragma once

#include <string_view>

namespace podsim {

struct OpTraits {
  // Reads only its input's shape.
  bool is_metadata = false;
  bool is_identity = false;
  // Hands a variant on unopened, so that a dataset keeps it on the host.
  bool forwards = false;
  bool makes_dataset = false;
  bool is_tensor_list = false;
  bool is_call = false;
  // Runs a function, whose ops reach a resource wherever it is.
  bool takes_remote_resources = false;

  static OpTraits Of(std::string_view op);
};

bool IsSwitchOp(std::string_view op);

}  // namespace podsim
