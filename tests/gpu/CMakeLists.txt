foreach(name rows blocks addresses bundles division fp8 hopper late_stores narrow negations operands targets reductions llvm_rules)
  tritonc_python_test(test_${name})
endforeach()
