include(GNUInstallDirs)

# Headers are included as "podsim/sim/...", whatever the checkout's folder is called.
set(PODSIM_INCLUDE_ROOT ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${PODSIM_INCLUDE_ROOT}/podsim)
foreach(folder sim fakes tools python tests)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PODSIM_INCLUDE_ROOT}/podsim/${folder} SYMBOLIC)
endforeach()

# The unit that a source is compiled in: that of its folder in sim, fakes, tools or tests, unless the
# folder shares one. Each unit reads the same headers and instantiates the same templates, which takes
# seconds, so there are few. `source` is relative to the project.
function(podsim_unit_of source result)
  if(source MATCHES "^sim/(base|model|placement|kernels)/")
    set(unit sim_data)
  elseif(source MATCHES "^sim/(engine|runtime)/")
    set(unit sim_running)
  elseif(source MATCHES "^sim/(topology/|sharding/|tpu/|replication/|lowering/tf_)")
    set(unit sim_graphs)
  elseif(source MATCHES "^sim/(hlo|lowering|training)/")
    set(unit sim_modules)
  elseif(source MATCHES "^tools/(cli|reports)/")
    set(unit commands)
  else()
    cmake_path(GET source PARENT_PATH folder)
    string(REGEX MATCH "^[^/]+(/[^/]+)?" folder ${folder})
    string(MAKE_C_IDENTIFIER ${folder} unit)
  endif()
  set(${result} ${unit} PARENT_SCOPE)
endfunction()

# Unless CMAKE_UNITY_BUILD is off, the sources of each unit are compiled as one. A parent project thus
# builds the same units that are tested.
function(podsim_unite_folders target)
  if(NOT DEFINED CMAKE_UNITY_BUILD)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON)
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(source ${ARGN})
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    podsim_unit_of(${source} unit)
    set_source_files_properties(${PROJECT_SOURCE_DIR}/${source} PROPERTIES UNITY_GROUP ${unit})
  endforeach()
endfunction()

# Moves the entries of the list `sources` whose last folders and name match `pattern` into the object
# library <target>_<part>. It is compiled as the target is, but a release adds `optimisation`.
function(podsim_split_off target part pattern optimisation)
  foreach(source ${sources})
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE relative)
    if(relative MATCHES "/(${pattern})[^/]*$")
      list(APPEND matches ${source})
    endif()
  endforeach()
  list(REMOVE_ITEM sources ${matches})
  set(sources ${sources} PARENT_SCOPE)

  set(objects ${target}_${part})
  add_library(${objects} OBJECT ${matches})
  podsim_unite_folders(${objects} ${matches})
  set_target_properties(${objects} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_features(${objects} PRIVATE cxx_std_20)
  target_link_libraries(${objects} PRIVATE $<GENEX_EVAL:$<TARGET_PROPERTY:${target},LINK_LIBRARIES>>)
  target_include_directories(${objects} PRIVATE $<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>)
  target_compile_definitions(${objects} PRIVATE $<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>)
  target_compile_options(${objects} PRIVATE
    $<TARGET_PROPERTY:${target},COMPILE_OPTIONS> $<$<CONFIG:Release>:${optimisation}>)
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:${objects}>)
endfunction()

# Adds sources to a target. Generating code is most of the time of a build, so a release has three
# levels: -O2 for the sources that match the regular expression HOT, which hold the inner loops; -Og
# for those that match COLD, which run for a moment at most; and -O1 for the rest.
function(podsim_add_sources target)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "HOT;COLD" "")
  set(sources ${given_UNPARSED_ARGUMENTS})
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC collects no garbage below this many KiB. A unit's peak is above it anyway.
    target_compile_options(${target} PRIVATE --param=ggc-min-heapsize=786432)
  endif()
  if(given_COLD)
    podsim_split_off(${target} cold "${given_COLD}" -Og)
  endif()
  if(given_HOT)
    podsim_split_off(${target} hot "${given_HOT}" -O2)
    # By default GCC stops inlining too early in so large a unit.
    target_compile_options(${target}_hot PRIVATE $<$<CXX_COMPILER_ID:GNU>:--param=inline-unit-growth=70>)
  endif()
  target_sources(${target} PRIVATE ${sources})
  podsim_unite_folders(${target} ${sources})
endfunction()

# Makes podsim::<name> from every source in and below the given folders, but for those in EXCEPT.
function(podsim_library name)
  cmake_parse_arguments(PARSE_ARGV 1 library "" "HOT;COLD" "EXCEPT")
  list(TRANSFORM library_UNPARSED_ARGUMENTS PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE folders)
  list(TRANSFORM folders REPLACE "/\\.$" "")
  list(TRANSFORM folders APPEND /*.cc OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  foreach(folder ${library_EXCEPT})
    file(GLOB_RECURSE left_out CONFIGURE_DEPENDS ${folder}/*.cc)
    list(REMOVE_ITEM sources ${left_out})
  endforeach()
  add_library(podsim_${name} STATIC)
  add_library(podsim::${name} ALIAS podsim_${name})
  podsim_add_sources(podsim_${name} ${sources} HOT "${library_HOT}" COLD "${library_COLD}")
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

# The program looks for the real backends in podsim/backends of the given folder.
function(podsim_install_backends data_folder)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/tools/backends DESTINATION ${data_folder}/podsim
          USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE PATTERN tensorflow_ops.txt EXCLUDE)
  install(FILES ${PROJECT_SOURCE_DIR}/sim/model/tensorflow_ops.txt DESTINATION ${data_folder}/podsim/backends)
endfunction()
