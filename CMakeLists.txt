cmake_minimum_required(VERSION 3.20)
project(tritonc VERSION 0.1.0 LANGUAGES C DESCRIPTION "An ahead-of-time compiler for Triton kernels")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
option(TRITONC_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
option(TRITONC_TESTS "Build the tests, which need cmocka and Python" OFF)
option(TRITONC_FUZZ "Build the fuzz targets, which need clang" OFF)
option(TRITONC_PYTHON "Build the Python package, which needs Python's headers" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Werror
                    -ffunction-sections -fdata-sections)
add_compile_definitions(_GNU_SOURCE TRITONC_VERSION="${PROJECT_VERSION}")
include_directories(src include)

find_package(Threads REQUIRED)
include(cmake/LLVM.cmake)
include(cmake/Component.cmake)

# Each folder uses only those before it.
foreach(folder runtime sim device base syntax ir prelude front llvm gpu cpu package compiler manifest export cli)
  add_subdirectory(src/${folder})
endforeach()

add_subdirectory(packaging)
if(TRITONC_PYTHON)
  add_subdirectory(python)
endif()

if(TRITONC_TESTS)
  enable_testing()
  add_subdirectory(tests)
elseif(TRITONC_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
