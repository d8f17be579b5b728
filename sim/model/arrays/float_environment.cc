#include "podsim/sim/model/arrays/float_environment.h"

#include <utility>

namespace podsim {
namespace {

thread_local FloatEnvironment float_environment;

}  // namespace

const FloatEnvironment& FloatEnvironment::Current() { return float_environment; }

ScopedFloatEnvironment::ScopedFloatEnvironment(FloatEnvironment environment)
    : outer_(std::exchange(float_environment, environment)) {}

ScopedFloatEnvironment::~ScopedFloatEnvironment() { float_environment = outer_; }

}  // namespace podsim
