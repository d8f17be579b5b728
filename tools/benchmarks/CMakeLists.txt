find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(podsim_benchmarks ${sources})
set_target_properties(podsim_benchmarks PROPERTIES UNITY_BUILD OFF)
target_link_libraries(podsim_benchmarks PRIVATE podsim::scenario podsim::fakes benchmark::benchmark)
set_target_properties(podsim_benchmarks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
