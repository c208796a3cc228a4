tritonc_unit_test(test_element tc_runtime tc_ir)
tritonc_unit_test(test_launch tc_package)
tritonc_python_test(test_c_function)
tritonc_python_test(test_device)

# A mock of libcuda.so.1 that runs kernels on the simulator. It has no sanitizers, so that any program can load it.
get_target_property(sim_sources tc_sim SOURCES)
add_library(mock_cuda SHARED mock_cuda.c ${sim_sources})
target_compile_options(mock_cuda PRIVATE -O1 -g0)
target_link_libraries(mock_cuda PRIVATE Threads::Threads m)
set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1 C_VISIBILITY_PRESET hidden
                                           LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/mock-cuda)
