# podsim_add_scenario_tests(<prefix> <path>... [ARGS <flag>...])
#
# Adds a CTest test, named <prefix>/<file>, for each scenario file among the paths. ARGS go to
# `podsim run`.
function(podsim_add_scenario_tests prefix)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" ARGS)
  set(count 0)
  foreach(path IN LISTS given_UNPARSED_ARGUMENTS)
    get_filename_component(path "${path}" ABSOLUTE)
    if(IS_DIRECTORY "${path}")
      set(folder "${path}")
      file(GLOB_RECURSE files FOLLOW_SYMLINKS CONFIGURE_DEPENDS
           "${path}/*.[jJ][sS][oO][nN]" "${path}/*.[jJ][sS][oO][nN][cClL]")
    else()
      get_filename_component(folder "${path}" DIRECTORY)
      set(files "${path}")
    endif()
    foreach(file IN LISTS files)
      file(RELATIVE_PATH name "${folder}" "${file}")
      file(READ "${file}" text)
      # Topologies and graphs may lie among the scenarios.
      if(name MATCHES "(^|/)\\." OR
         (NOT text MATCHES "\"(steps|do|expect|topology|graph)\"[ \t\r\n]*:" AND
          text MATCHES "\"(devices|hosts|preset|file|cluster|op|definitions|known_differences|traceEvents)\""))
        continue()
      endif()
      add_test(NAME "${prefix}/${name}" COMMAND podsim::podsim run "${file}" ${given_ARGS})
      math(EXPR count "${count} + 1")
    endforeach()
  endforeach()
  if(count EQUAL 0)
    message(FATAL_ERROR "podsim_add_scenario_tests: no scenario in ${given_UNPARSED_ARGUMENTS}")
  endif()
  if(TARGET podsim_program)
    set_target_properties(podsim_program PROPERTIES EXCLUDE_FROM_ALL OFF)
  endif()
endfunction()
