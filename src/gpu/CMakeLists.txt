# Each folder uses only those before it. The files here drive them all.
foreach(folder target layout prepare dots tiling rows loops partitions schedule emit lower)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  list(APPEND parts ${sources})
endforeach()
tritonc_component(gpu SOURCES ${parts} USES tc_ir tc_llvm)
