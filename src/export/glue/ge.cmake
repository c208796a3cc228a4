# The deliverable for Ascend's graph engine. With CANN's set_env.sh sourced:
#
#     cmake -S src -B build && cmake --build build && cmake --install build --prefix opp

cmake_minimum_required(VERSION 3.16)
project(cust_opapi LANGUAGES C CXX)

set(ASCEND_HOME_PATH "$ENV{ASCEND_HOME_PATH}" CACHE PATH "The CANN toolkit")
if(NOT IS_DIRECTORY "${ASCEND_HOME_PATH}/include")
  message(FATAL_ERROR "ASCEND_HOME_PATH must name the CANN toolkit, but '${ASCEND_HOME_PATH}' has no folder include")
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

add_library(cust_opapi SHARED ge.cpp op.c op_arithmetic.c op_table.c ascend_code.c)
set_target_properties(cust_opapi PROPERTIES C_STANDARD 11 CXX_STANDARD 17 SKIP_BUILD_RPATH ON)
target_compile_definitions(cust_opapi PRIVATE _GLIBCXX_USE_CXX11_ABI=0)
# Several deliverables may be in one process, each with tables of its own.
target_link_options(cust_opapi PRIVATE -Wl,-Bsymbolic)
foreach(folder . graph register external)
  target_include_directories(cust_opapi SYSTEM PRIVATE "${ASCEND_HOME_PATH}/include/${folder}")
endforeach()
target_link_directories(cust_opapi PRIVATE "${ASCEND_HOME_PATH}/lib64")
# An offline model finds its ops through the functions of this archive, which nothing here calls.
target_link_libraries(cust_opapi PRIVATE -Wl,--whole-archive custom_op_registry_static -Wl,--no-whole-archive ascendcl
                                         lowering)

install(TARGETS cust_opapi DESTINATION op_graph/lib/linux/${CMAKE_SYSTEM_PROCESSOR})
