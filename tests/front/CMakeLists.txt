foreach(name builtins control_flow diagnostics limits modules names out_of_range parameters syntax type_rules)
  tritonc_python_test(test_${name})
endforeach()
tritonc_unit_test(test_locale tc_front)
