foreach(name addresses blocks division epilogues fast_paths fp8 hopper llvm_rules narrow negations operands packing
             placement reductions rows targets)
  tritonc_python_test(test_${name})
endforeach()
