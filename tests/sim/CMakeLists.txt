# It lands beside tritonc, where ptx_runner.py looks for it.
add_executable(run_ptx run_ptx.c)
target_link_libraries(run_ptx PRIVATE tc_sim)
tritonc_sanitize(run_ptx)

tritonc_python_test(test_instructions)
tritonc_python_test(test_checks)
tritonc_python_test(test_nvcc)
tritonc_python_test(test_triton)
tritonc_python_test(test_blackwell)
tritonc_python_test(test_generations)
tritonc_python_test(test_mutation)
tritonc_python_test(test_kernels)
tritonc_python_test(test_counts)
