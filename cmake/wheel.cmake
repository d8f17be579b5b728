# Settings for the build that pip starts.

# A conda environment with JAX has Abseil and protobuf, but not podsim's other libraries, and the two
# sets must not be mixed. So the libraries come from where the compiler does.
execute_process(COMMAND ${Python_EXECUTABLE} -c "import sys; print(sys.base_prefix)"
                OUTPUT_VARIABLE python_prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
foreach(prefix ${python_prefix} $ENV{CONDA_PREFIX})
  cmake_path(IS_PREFIX prefix ${CMAKE_CXX_COMPILER} has_compiler)
  if(EXISTS ${prefix}/conda-meta AND NOT has_compiler)
    list(APPEND CMAKE_IGNORE_PREFIX_PATH ${prefix})
    list(APPEND CMAKE_IGNORE_PATH ${prefix}/bin)
  endif()
endforeach()

set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
