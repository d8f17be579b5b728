// The answer of a `train` step, for people.
#pragma once

#include <string>

#include "podsim/sim/base/json/json.h"

namespace podsim {

std::string DisplayTraining(Json answer);

}  // namespace podsim
