foreach(name addresses blocks dependent_launch division epilogues fast_paths fp8 hopper llvm_rules narrow negations
             operands packing placement reductions rows schedules targets tiling)
  tritonc_python_test(test_${name})
endforeach()
