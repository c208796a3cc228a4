tritonc_component(cli USES tc_export tc_manifest tc_device)
add_executable(tritonc main.c)
target_link_libraries(tritonc PRIVATE tc_cli)
tritonc_sanitize(tritonc)

# Not position-independent: relocating LLVM's tables at every start would take as long as a small compile.
# Keeping start-up code together, and cold code apart, saves a tenth of the page faults.
set_target_properties(tritonc PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_link_options(tritonc PRIVATE -no-pie -Wl,-z,keep-text-section-prefix $<$<CONFIG:Release>:-s>)
