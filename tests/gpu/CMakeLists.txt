foreach(name rows blocks bundles hopper late_stores operands targets)
  tritonc_python_test(test_${name})
endforeach()
