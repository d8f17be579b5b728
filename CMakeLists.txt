cmake_minimum_required(VERSION 3.25)
project(podsim VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Deterministic simulation of CPU, GPU and TPU clusters for tests")

option(PODSIM_BUILD_TESTS "Build podsim's own tests" OFF)
option(PODSIM_BUILD_BENCHMARKS "Build the benchmarks and their peers" OFF)
option(PODSIM_FILES "Build the file readers, the scenario runner and the program" ON)
option(PODSIM_WERROR "Treat warnings as errors" OFF)
set(PODSIM_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")

include(cmake/targets.cmake)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/development.cmake)
endif()

find_package(absl REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(sim)
add_subdirectory(fakes)
if(PODSIM_FILES)
  add_subdirectory(tools)
endif()
if(PODSIM_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
