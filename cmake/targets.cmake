include(GNUInstallDirs)

# Headers are included as "podsim/sim/...", whatever the checkout's folder is called.
set(PODSIM_INCLUDE_ROOT ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${PODSIM_INCLUDE_ROOT}/podsim)
foreach(folder sim fakes tools tests)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PODSIM_INCLUDE_ROOT}/podsim/${folder} SYMBOLIC)
endforeach()

# Unless CMAKE_UNITY_BUILD is off, the sources of each folder of sim, fakes, tools and tests are compiled
# as one, with its subfolders. Reading headers and instantiating templates takes most of the time.
# A parent project thus builds the same units that are tested.
function(podsim_unite_folders target)
  if(NOT DEFINED CMAKE_UNITY_BUILD)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON)
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(source ${ARGN})
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    cmake_path(GET source PARENT_PATH folder)
    # TensorFlow's subfolders have the same private names as XLA's, and so are a unit of their own.
    string(REGEX MATCH "^[^/]+(/[^/]+(/tf_)?)?" folder ${folder})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${PROJECT_SOURCE_DIR}/${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# Adds sources to a target. In a release, those that match the regular expression COLD are optimised
# only a little: they run for a moment at most, and generating code is most of the time of a build.
function(podsim_add_sources target)
  cmake_parse_arguments(PARSE_ARGV 1 given "" COLD "")
  set(sources ${given_UNPARSED_ARGUMENTS})
  if(given_COLD)
    set(cold ${sources})
    list(FILTER cold INCLUDE REGEX "/(${given_COLD})[^/]*$")
    list(REMOVE_ITEM sources ${cold})
    add_library(${target}_cold OBJECT ${cold})
    podsim_unite_folders(${target}_cold ${cold})
    set_target_properties(${target}_cold PROPERTIES POSITION_INDEPENDENT_CODE ON)
    target_compile_features(${target}_cold PRIVATE cxx_std_20)
    target_include_directories(${target}_cold PRIVATE $<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>)
    target_compile_definitions(${target}_cold PRIVATE $<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>)
    target_compile_options(${target}_cold PRIVATE $<TARGET_PROPERTY:${target},COMPILE_OPTIONS> $<$<CONFIG:Release>:-Og>)
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${target}_cold>)
  endif()
  target_sources(${target} PRIVATE ${sources})
  podsim_unite_folders(${target} ${sources})
endfunction()

# Makes podsim::<name> from every source in and below the given folders, but for those in EXCEPT.
function(podsim_library name)
  cmake_parse_arguments(PARSE_ARGV 1 library "" "EXCEPT;COLD" "")
  list(TRANSFORM library_UNPARSED_ARGUMENTS PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE folders)
  list(TRANSFORM folders REPLACE "/\\.$" "")
  list(TRANSFORM folders APPEND /*.cc OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  if(library_EXCEPT)
    file(GLOB_RECURSE left_out CONFIGURE_DEPENDS ${library_EXCEPT}/*.cc)
    list(REMOVE_ITEM sources ${left_out})
  endif()
  add_library(podsim_${name} STATIC)
add_library(podsim::${name} ALIAS podsim_${name})
  podsim_add_sources(podsim_${name} ${sources} COLD "${library_COLD}")
  set_target_properties(podsim_${name} PROPERTIES EXPORT_NAME ${name} POSITION_INDEPENDENT_CODE ON)
  target_compile_features(podsim_${name} PUBLIC cxx_std_20)
  # A fused multiply-add would give other bits on another machine.
  target_compile_options(podsim_${name} PRIVATE -ffp-contract=off)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    target_compile_options(podsim_${name} PRIVATE -fno-semantic-interposition)
  endif()
  target_include_directories(podsim_${name} PUBLIC
    $<BUILD_INTERFACE:${PODSIM_INCLUDE_ROOT}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endfunction()

# Defines a function in `target` that gives the text of each of the given files.
function(podsim_embed target function)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/embedded_files.cc)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  add_custom_command(OUTPUT ${source} DEPENDS ${ARGN} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${ARGN}" -DOUT=${source}
            -DFUNCTION=${function} -P ${script})
  target_sources(${target} PRIVATE ${source})
endfunction()
