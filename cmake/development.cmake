# Settings for building podsim itself. A parent project gets none of them.

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(PODSIM_CCACHE ccache)
if(PODSIM_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With relative paths, the program's build and the wheel's share their objects.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${PODSIM_CCACHE})
endif()

# Loading shared libraries is most of the time of a small scenario.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT PODSIM_SANITIZE)
  # Debian's static protobuf cannot go into a shared library, such as Python's module.
  if(NOT PODSIM_BUILD_PYTHON)
    option(Protobuf_USE_STATIC_LIBS "Link protobuf into the program" ON)
  endif()
  add_link_options(LINKER:--as-needed)
endif()

# Designated initialisers leave fields at their defaults on purpose.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports these falsely inside std::string, std::optional, std::variant and std::vector.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized -Wno-free-nonheap-object)
endif()
if(PODSIM_WERROR)
  add_compile_options(-Werror)
endif()
if(PODSIM_SANITIZE)
  add_compile_options(-fsanitize=${PODSIM_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${PODSIM_SANITIZE})
endif()
