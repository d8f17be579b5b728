find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cc)
add_executable(podsim_tests support.cc ${sources})
target_link_libraries(podsim_tests PRIVATE podsim_commands GTest::gmock_main rapidcheck)
target_compile_definitions(podsim_tests PRIVATE PODSIM_ROOT="${PROJECT_SOURCE_DIR}")
# Optimising the tests themselves would take longer than running them.
target_compile_options(podsim_tests PRIVATE $<$<CONFIG:Release>:-O0>)
gtest_discover_tests(podsim_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} DISCOVERY_TIMEOUT 60)

add_test(NAME examples COMMAND podsim_program run ${PROJECT_SOURCE_DIR}/scenarios)
