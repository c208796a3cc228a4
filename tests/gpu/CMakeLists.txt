foreach(name rows blocks bundles hopper targets)
  tritonc_python_test(test_${name})
endforeach()
