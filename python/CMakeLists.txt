# The extension module, which holds the whole compiler and the command. It keeps to the stable ABI, so one build serves every Python
# from 3.10 on. After a build, PYTHONPATH=BUILD/python imports the package without installing it.

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
set(package ${CMAKE_CURRENT_BINARY_DIR}/tritonc)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)

file(GLOB sources CONFIGURE_DEPENDS native/*.c)
add_library(python_native MODULE ${sources} ${PROJECT_SOURCE_DIR}/src/cli/main.c)
set_source_files_properties(${PROJECT_SOURCE_DIR}/src/cli/main.c PROPERTIES COMPILE_DEFINITIONS main=command_main
                            COMPILE_OPTIONS -Wno-missing-prototypes)
target_compile_definitions(python_native PRIVATE Py_LIMITED_API=0x030A0000)
target_link_libraries(python_native PRIVATE tc_cli Python3::Module)
target_link_options(python_native PRIVATE -Wl,--version-script=${exports} $<$<CONFIG:Release>:-s>)
set_target_properties(python_native PROPERTIES
  PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package} LINK_DEPENDS ${exports})
tritonc_sanitize(python_native)

file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tritonc tritonc/*.py)
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tritonc/${module} ${package}/${module} SYMBOLIC)
endforeach()
foreach(folder ops _startup)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tritonc/${folder} ${package}/${folder} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/ops ${package}/kernels SYMBOLIC)

if(SKBUILD)
  install(TARGETS python_native DESTINATION tritonc COMPONENT python)
  install(PROGRAMS command.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME tritonc COMPONENT python)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/ops/ DESTINATION tritonc/kernels COMPONENT python FILES_MATCHING PATTERN *.tri)
  foreach(notice ${TRITONC_NOTICES})
    get_filename_component(owner ${notice} DIRECTORY)
    get_filename_component(owner ${owner} NAME)
    install(FILES ${notice} DESTINATION ${SKBUILD_METADATA_DIR}/licenses RENAME ${owner}.txt COMPONENT python OPTIONAL)
  endforeach()
endif()
