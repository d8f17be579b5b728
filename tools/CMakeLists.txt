find_package(CLI11 REQUIRED)

# The commands are a library, so that tests run them without a process.
file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS cli/*.cc reports/*.cc)
list(FILTER command_sources EXCLUDE REGEX "/main\\.cc$")
add_library(podsim_commands STATIC)
set_target_properties(podsim_commands PROPERTIES POSITION_INDEPENDENT_CODE ON)
podsim_add_sources(podsim_commands ${command_sources} COLD "cli/|suite/(slurm|fuzz|shrink|backend|child|file_updates)")
target_link_libraries(podsim_commands PUBLIC podsim::scenario podsim::fake_devices PRIVATE CLI11::CLI11)
file(GLOB page_parts CONFIGURE_DEPENDS reports/html/*.js reports/html/*.css reports/html/*.html)
podsim_embed(podsim_commands ReportAsset ${page_parts})

# The program looks for the real backends beside itself, and else where they are installed.
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/backends ${PROJECT_BINARY_DIR}/backends SYMBOLIC)
file(RELATIVE_PATH backends ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/podsim/backends)
target_compile_definitions(podsim_commands PRIVATE
  PODSIM_VERSION="${PROJECT_VERSION}" PODSIM_BACKENDS_FROM_PROGRAM="${backends}")

add_executable(podsim_program cli/main.cc)
add_executable(podsim::podsim ALIAS podsim_program)
# Of the copies of an inline function, the linker keeps the first, so the best optimised go first.
target_link_libraries(podsim_program PRIVATE
  $<TARGET_OBJECTS:podsim_sim_hot> $<TARGET_OBJECTS:podsim_sim> podsim_commands)
set_target_properties(podsim_program PROPERTIES
  OUTPUT_NAME podsim EXPORT_NAME podsim RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(PODSIM_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
