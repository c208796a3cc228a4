find_library(YAML_LIBRARY NAMES libyaml.a yaml REQUIRED)
tritonc_component(manifest USES tc_compiler ${YAML_LIBRARY} ${ZLIB_LIBRARY})
