if(NOT TRITONC_PYTHON)
  return()
endif()

set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python)
if(TRITONC_SANITIZE)
  # Python is not built with the sanitizer, which has to come first, and must find C++'s exceptions at the start.
  foreach(library libasan.so libstdc++.so)
    execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=${library} OUTPUT_VARIABLE path
                    OUTPUT_STRIP_TRAILING_WHITESPACE)
    string(APPEND preload "${path} ")
  endforeach()
  list(APPEND environment "LD_PRELOAD=${preload}" ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0:quarantine_size_mb=16)
endif()

foreach(name test_jit test_cache test_install test_autotune test_ops)
  tritonc_python_test(${name})
  set_property(TEST python/${name} APPEND PROPERTY ENVIRONMENT ${environment})
endforeach()
tritonc_python_test(test_wheel)
