# Finds LLVM's static libraries through llvm-config, and offers them as the target `llvm_static`.

# find_program would take a bare name, as in -DLLVM_CONFIG=llvm-config-19, for a file in the current folder.
if(NOT LLVM_CONFIG)
  find_program(LLVM_CONFIG NAMES llvm-config-22 llvm-config-21 llvm-config-20 llvm-config-19 llvm-config REQUIRED)
endif()

function(ask_llvm variable)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()

ask_llvm(LLVM_VERSION --version)
if(LLVM_VERSION VERSION_LESS 19)
  message(FATAL_ERROR "tritonc needs LLVM 19 or later, but ${LLVM_CONFIG} is ${LLVM_VERSION}. Run scripts/demo.")
endif()
ask_llvm(LLVM_INCLUDE_DIR --includedir)
ask_llvm(LLVM_BIN_DIR --bindir)
ask_llvm(LLVM_LIBRARIES --link-static --libfiles nvptx x86 aarch64 passes orcjit object)

# Static where possible, so that the compiler is one file that needs only libc.
find_library(ZLIB_LIBRARY NAMES libz.a z REQUIRED)
find_library(ZSTD_LIBRARY NAMES libzstd.a zstd REQUIRED)

add_library(llvm_static INTERFACE)
target_include_directories(llvm_static SYSTEM INTERFACE ${LLVM_INCLUDE_DIR})
target_link_libraries(llvm_static INTERFACE ${LLVM_LIBRARIES} ${ZLIB_LIBRARY} ${ZSTD_LIBRARY} -l:libstdc++.a
                      Threads::Threads ${CMAKE_DL_LIBS} m)
target_link_options(llvm_static INTERFACE -static-libgcc -Wl,--gc-sections)
if(EXISTS ${LLVM_BIN_DIR}/ld.lld)
  target_link_options(llvm_static INTERFACE -B${LLVM_BIN_DIR} -fuse-ld=lld)
endif()
