include(CMakeFindDependencyMacro)
find_dependency(absl)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/podsimTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/scenario_tests.cmake")

# Only the targets that read files need protobuf and pugixml. Ask for the component `files` to
# insist on them.
if(NOT TARGET protobuf::libprotobuf)
  find_package(Protobuf CONFIG QUIET)
endif()
if(NOT TARGET protobuf::libprotobuf)
  find_package(Protobuf QUIET)
endif()
find_package(pugixml QUIET)
if(TARGET protobuf::libprotobuf AND TARGET pugixml::pugixml
   AND EXISTS "${CMAKE_CURRENT_LIST_DIR}/podsimFileTargets.cmake")
  include("${CMAKE_CURRENT_LIST_DIR}/podsimFileTargets.cmake")
elseif(podsim_FIND_REQUIRED_files)
  set(podsim_FOUND FALSE)
  set(podsim_NOT_FOUND_MESSAGE "the component `files` needs protobuf, pugixml and a build with PODSIM_FILES")
endif()
