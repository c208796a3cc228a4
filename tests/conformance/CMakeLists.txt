# The cases in tests/cases, on every device.

set(cases ${PROJECT_SOURCE_DIR}/tests/cases)
set(run $<TARGET_FILE:Python3::Interpreter> ${cases}/run.py --tritonc ${PROJECT_BINARY_DIR}/tritonc)
set(valid ${cases}/triton ${cases}/beyond)

add_test(NAME conformance/invalid COMMAND ${run} ${cases}/invalid)
add_test(NAME conformance/cpu COMMAND ${run} --device cpu ${valid})
add_test(NAME conformance/ascend COMMAND ${run} --device cpu --target ascend ${valid})
add_test(NAME conformance/aarch64 COMMAND ${run} --device cpu --target aarch64 ${valid})
foreach(target sm_75 sm_80 sm_90a sm_120a)
  add_test(NAME conformance/sim-${target} COMMAND ${run} --device sim --target ${target} ${valid})
endforeach()
add_test(NAME conformance/sim-tensor-memory
         COMMAND ${run} --device sim --target sm_100a --option tensor-memory ${valid})

# On a GPU: code for its own architecture, and the sm_80 code that every later one can run.
add_test(NAME conformance/cuda COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/with_gpu.sh ${run} --device cuda ${valid})
add_test(NAME conformance/cuda-sm_80
         COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/with_gpu.sh ${run} --device cuda --target sm_80 ${valid})
set_tests_properties(conformance/cuda conformance/cuda-sm_80 PROPERTIES SKIP_RETURN_CODE 77)
