tritonc_component(ir USES tc_base tc_runtime)
