foreach(name rows blocks bundles hopper late_stores targets)
  tritonc_python_test(test_${name})
endforeach()
