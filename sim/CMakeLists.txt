podsim_library(sim base model topology sharding hlo tpu placement replication engine kernels runtime lowering training
               HOT "(base|model|placement|engine|kernels|runtime)/.*")
file(GLOB figures CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/topologies/*.json training/*.json)
podsim_embed(podsim_sim EmbeddedFile ${CMAKE_CURRENT_SOURCE_DIR}/model/tensorflow_ops.txt ${figures})
target_link_libraries(podsim_sim
  PUBLIC absl::status absl::statusor absl::strings absl::span absl::flat_hash_map Threads::Threads
  PRIVATE ZLIB::ZLIB absl::cleanup absl::cord absl::inlined_vector absl::str_format absl::flat_hash_set
          $<BUILD_INTERFACE:Eigen3::Eigen> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

if(NOT PODSIM_FILES)
  return()
endif()

# Current protobuf ships a package file that names its Abseil; Debian 12's needs CMake's module.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
set(protos ${CMAKE_CURRENT_SOURCE_DIR}/formats/protos)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
foreach(name podsim_graph_def podsim_hlo)
  add_custom_command(OUTPUT ${generated}/${name}.pb.cc ${generated}/${name}.pb.h
    DEPENDS ${protos}/${name}.proto VERBATIM
    COMMAND protobuf::protoc --cpp_out=${generated} -I${protos} ${protos}/${name}.proto)
  list(APPEND generated_headers ${generated}/${name}.pb.h)
  list(APPEND generated_sources ${generated}/${name}.pb.cc)
endforeach()
# The linter needs the headers, and nothing compiled.
add_custom_target(podsim_proto DEPENDS ${generated_headers})

find_package(pugixml REQUIRED)
find_package(Snappy REQUIRED)
podsim_library(formats formats COLD "machines/|mlir/|timings/|timing_file|kernel_timing_file|topology_file|transformer_file")
add_dependencies(podsim_formats podsim_proto)
add_dependencies(podsim_formats_cold podsim_proto)
target_include_directories(podsim_formats_cold SYSTEM PRIVATE ${generated})
target_sources(podsim_formats PRIVATE ${generated_sources})
target_include_directories(podsim_formats SYSTEM PRIVATE ${generated})
target_link_libraries(podsim_formats PUBLIC podsim::sim
  PRIVATE protobuf::libprotobuf pugixml::pugixml Snappy::snappy $<BUILD_INTERFACE:Eigen3::Eigen>)

podsim_library(scenario scenario COLD "display/|fuzzing/|validation/|validate|checking/(update|expectation)")
# Debian 12's PCRE2 has no CMake package.
find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
target_include_directories(podsim_scenario SYSTEM PRIVATE ${PCRE2_INCLUDE_DIR})
target_link_libraries(podsim_scenario PUBLIC podsim::sim podsim::formats PRIVATE ${PCRE2_LIBRARY})
