podsim_library(sim base model topology sharding hlo tpu placement replication engine kernels runtime lowering)
file(GLOB figures CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/topologies/*.json)
podsim_embed(podsim_sim EmbeddedFile ${CMAKE_CURRENT_SOURCE_DIR}/model/tensorflow_ops.txt ${figures})
target_link_libraries(podsim_sim
  PUBLIC absl::status absl::statusor absl::strings absl::span absl::flat_hash_map Threads::Threads
  PRIVATE absl::cord absl::inlined_vector absl::str_format absl::flat_hash_set
          $<BUILD_INTERFACE:Eigen3::Eigen> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

if(NOT PODSIM_FILES)
  return()
endif()

# Current protobuf ships a package file that names its Abseil; Debian 12's needs CMake's module.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
set(proto ${CMAKE_CURRENT_SOURCE_DIR}/formats/internal/podsim_graph_def.proto)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(OUTPUT ${generated}/podsim_graph_def.pb.cc ${generated}/podsim_graph_def.pb.h
  DEPENDS ${proto} VERBATIM
  COMMAND protobuf::protoc --cpp_out=${generated}
          -I${CMAKE_CURRENT_SOURCE_DIR}/formats/internal ${proto})
# The linter needs the header, and nothing compiled.
add_custom_target(podsim_proto DEPENDS ${generated}/podsim_graph_def.pb.h)

find_package(pugixml REQUIRED)
find_package(Snappy REQUIRED)
podsim_library(formats formats)
add_dependencies(podsim_formats podsim_proto)
target_sources(podsim_formats PRIVATE ${generated}/podsim_graph_def.pb.cc)
target_include_directories(podsim_formats SYSTEM PRIVATE ${generated})
target_link_libraries(podsim_formats PUBLIC podsim::sim
  PRIVATE protobuf::libprotobuf pugixml::pugixml Snappy::snappy $<BUILD_INTERFACE:Eigen3::Eigen>)

podsim_library(scenario scenario)
target_link_libraries(podsim_scenario PUBLIC podsim::sim podsim::formats)
