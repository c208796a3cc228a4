foreach(name addresses block_scaled blocks dependent_launch division epilogues fast_paths fp8 frugality guards head_start
             hopper launch_conditions layouts llvm_rules loops merged_programs mma_sync narrow negations operands packing
             placement reductions row_sums rows schedules targets tensor_memory tiling)
  tritonc_python_test(test_${name})
endforeach()
