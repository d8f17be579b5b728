// An answer that depends on something that its input does not say has `depends_on` and `readings`.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "podsim/sim/base/json/json.h"

namespace podsim {

struct Reading {
  // Such as "plain attention".
  std::string name;
  // The whole answer, with this reading's figures in place of its own.
  std::unique_ptr<JsonDocument> answer;
};

// Empty for an answer that has only one.
std::vector<Reading> ReadingsOf(Json answer);

}  // namespace podsim
