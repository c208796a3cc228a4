add_library(expressions STATIC expressions.c)
target_link_libraries(expressions PUBLIC tc_ir)
tritonc_sanitize(expressions)

tritonc_unit_test(test_affine expressions)
tritonc_unit_test(test_contiguity expressions tc_gpu)
tritonc_unit_test(test_layout expressions tc_gpu)
