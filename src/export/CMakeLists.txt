tritonc_embed(${CMAKE_CURRENT_SOURCE_DIR}/glue "*.c;*.cpp;*.h;*.py;*.cmake;*.tri;../../runtime/aicpu_tasks.h" "" export/model.h glue_source)
tritonc_component(export SOURCES ${CMAKE_CURRENT_BINARY_DIR}/sources.c USES tc_compiler)
