# tritonc_add_library(NAME [STATIC | SHARED] SOURCES k.tri... [TARGET target...] [KERNELS name...]
#                     [TYPES name=type...] [DEFINES name=value...] [GRID expression] [TUNED file]
#                     [INCLUDE_DIRECTORIES folder...] [OPTIONS word...])
#
# A library with a C function for each kernel. What links it includes k.h for k.tri, or for the manifest k.kernels.
# It is rebuilt when a source, a module that one imports, the tuning file or the compiler changes.

cmake_policy(PUSH)
cmake_policy(VERSION 3.20)

function(tritonc_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "STATIC;SHARED" "GRID;TUNED"
                        "SOURCES;TARGET;KERNELS;TYPES;DEFINES;INCLUDE_DIRECTORIES;OPTIONS")
  if(ARG_UNPARSED_ARGUMENTS OR NOT ARG_SOURCES)
    message(FATAL_ERROR "tritonc_add_library(${name}): expected SOURCES and keywords, not '${ARG_UNPARSED_ARGUMENTS}'")
  endif()

  list(JOIN ARG_TARGET "," targets)
  list(TRANSFORM targets PREPEND --target=)
  list(TRANSFORM ARG_KERNELS PREPEND --kernel-name=)
  list(TRANSFORM ARG_TYPES PREPEND --type=)
  list(TRANSFORM ARG_DEFINES PREPEND --define=)
  list(TRANSFORM ARG_GRID PREPEND --grid=)
  set(options ${targets} ${ARG_KERNELS} ${ARG_TYPES} ${ARG_DEFINES} ${ARG_GRID} ${ARG_OPTIONS})
  foreach(path IN LISTS ARG_TUNED)
    get_filename_component(path "${path}" ABSOLUTE)
    list(APPEND options "--tuned=${path}")
  endforeach()
  foreach(path IN LISTS ARG_INCLUDE_DIRECTORIES)
    get_filename_component(path "${path}" ABSOLUTE)
    list(APPEND options "--include=${path}")
  endforeach()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.tritonc")
  file(MAKE_DIRECTORY "${folder}")
  set(outputs)
  foreach(source IN LISTS ARG_SOURCES)
    get_filename_component(source "${source}" ABSOLUTE)
    get_filename_component(stem "${source}" NAME_WLE)
    set(base "${folder}/${stem}")
    # The depfile's targets are relative, so that the build folder's own path may hold a '%'.
    set(relative "${name}.tritonc/${stem}")
    add_custom_command(
      OUTPUT "${base}.o" "${base}.h"
      COMMAND tritonc::tritonc "${source}" ${options} -o "${relative}.o" -o "${relative}.h" -MF "${base}.d"
      DEPENDS "${source}" tritonc::tritonc
      DEPFILE "${base}.d"
      COMMENT "Compiling the kernels of ${stem}"
      VERBATIM)
    list(APPEND outputs "${base}.o" "${base}.h")
  endforeach()

  if(ARG_SHARED)
    add_library(${name} SHARED ${outputs})
    # The runtime's threads may outlive a dlclose.
    target_link_options(${name} PRIVATE LINKER:-z,nodelete)
  else()
    add_library(${name} STATIC ${outputs})
  endif()
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C)
  if(NOT "C" IN_LIST languages)
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  endif()
  target_include_directories(${name} PUBLIC "$<BUILD_INTERFACE:${folder}>")
  target_link_libraries(${name} PUBLIC tritonc::runtime)
endfunction()

cmake_policy(POP)
