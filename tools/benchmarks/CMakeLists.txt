find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(podsim_benchmarks ${sources})
set_target_properties(podsim_benchmarks PROPERTIES UNITY_BUILD OFF)
target_link_libraries(podsim_benchmarks PRIVATE podsim::scenario podsim::fakes benchmark::benchmark)
set_target_properties(podsim_benchmarks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Debian's SimGrid has no CMake package.
find_library(SIMGRID_LIBRARY simgrid REQUIRED)
add_executable(podsim_simgrid simgrid/driver.cc)
target_link_libraries(podsim_simgrid PRIVATE ${SIMGRID_LIBRARY})
target_compile_features(podsim_simgrid PRIVATE cxx_std_17)
set_target_properties(podsim_simgrid PROPERTIES UNITY_BUILD OFF RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
