foreach(name test_compile test_faults test_run test_tuning test_install test_manifest)
  tritonc_python_test(${name})
endforeach()
