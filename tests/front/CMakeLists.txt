foreach(name builtins configs control_flow diagnostics generated later_tritons launch_code limits modules names out_of_range parameters
             syntax type_rules)
  tritonc_python_test(test_${name})
endforeach()
tritonc_unit_test(test_locale tc_front)
