foreach(name rows blocks addresses bundles division hopper late_stores narrow negations operands targets reductions llvm_rules)
  tritonc_python_test(test_${name})
endforeach()
