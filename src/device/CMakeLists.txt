tritonc_component(device USES tc_runtime tc_sim)

# The runtime that users link gets these calls and the simulator as one object, in which only the public names are
# global. So a program that opens no device links none of it.
get_target_property(device_sources tc_device SOURCES)
get_target_property(sim_sources tc_sim SOURCES)
add_library(device_for_users OBJECT ${device_sources} ${sim_sources})
set_target_properties(device_for_users PROPERTIES C_VISIBILITY_PRESET hidden)
target_compile_options(device_for_users PRIVATE $<TARGET_PROPERTY:tritonc_runtime,COMPILE_OPTIONS>
                       -frounding-math -ffp-contract=off)
target_compile_definitions(device_for_users PRIVATE $<TARGET_PROPERTY:tritonc_runtime,COMPILE_DEFINITIONS>)

set(object ${CMAKE_CURRENT_BINARY_DIR}/device_and_simulator.o)
add_custom_command(OUTPUT ${object}
                   COMMAND ${CMAKE_LINKER} -r -o ${object} $<TARGET_OBJECTS:device_for_users>
                   COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=tritonc_* ${object}
                   DEPENDS device_for_users $<TARGET_OBJECTS:device_for_users> COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(device_and_simulator DEPENDS ${object})
add_dependencies(tritonc_runtime device_and_simulator)
target_sources(tritonc_runtime PRIVATE ${object})
