# The native part of the Python package. `pip install .` builds this, and puts the program beside it.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir COMMAND_ERROR_IS_FATAL ANY
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 2 CONFIG REQUIRED)

set(CMAKE_CXX_STANDARD 20)
file(GLOB sources CONFIGURE_DEPENDS native/*.cc)
# jaxlib has a nanobind of its own, and a domain keeps the two apart.
nanobind_add_module(podsim_native NB_DOMAIN podsim NB_SUPPRESS_WARNINGS ${sources})
podsim_unite_folders(podsim_native ${sources})
set_target_properties(podsim_native PROPERTIES OUTPUT_NAME _native)
# Of the copies of an inline function, the linker keeps the first, so the best optimised go first.
target_link_libraries(podsim_native PRIVATE
  $<TARGET_OBJECTS:podsim_sim_hot> $<TARGET_OBJECTS:podsim_sim> podsim::pjrt podsim::ranks podsim_commands)
# A process may hold other versions of protobuf and Abseil, so nothing but the module is exported.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_link_options(podsim_native PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
endif()

if(SKBUILD)
  install(TARGETS podsim_native LIBRARY DESTINATION podsim)
  install(TARGETS podsim_program RUNTIME DESTINATION podsim/${CMAKE_INSTALL_BINDIR})
  podsim_install_backends(podsim/${CMAKE_INSTALL_DATADIR})
endif()
