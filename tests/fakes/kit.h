// Shared by the tests of the test kit.
#pragma once

#include "podsim/fakes/gtest/gtest.h"
#include "podsim/tests/support.h"

#define ASSERT_OK(expression) ASSERT_THAT(expression, ::podsim::Succeeds())

namespace podsim {

using namespace std::chrono_literals;

}  // namespace podsim
