# What `cmake --install` and CPack lay out. Every installed file finds the others by relative paths, so the tree
# can be moved.

set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "")
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tritonc)
set(data_dir ${CMAKE_INSTALL_DATADIR}/tritonc)

install(TARGETS tritonc tritonc_runtime)
install(TARGETS libtritonc OPTIONAL)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/ops DESTINATION ${data_dir} PATTERN __pycache__ EXCLUDE)
install(FILES tritonc.mk DESTINATION ${data_dir})
install(FILES completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME tritonc)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/examples DESTINATION ${data_dir})
install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC RENAME copyright)

# The binaries contain LLVM, zlib, zstd and LibYAML, whose notices are taken from the packages that they came from.
install(FILES NOTICE TYPE DOC)
string(REGEX MATCH "^[0-9]+" llvm_major ${LLVM_VERSION})
foreach(package llvm-${llvm_major}-dev zlib1g-dev libzstd-dev libyaml-dev)
  get_filename_component(notice /usr/share/doc/${package}/copyright REALPATH)
  install(FILES ${notice} DESTINATION ${CMAKE_INSTALL_DOCDIR}/licences RENAME ${package}.txt OPTIONAL)
  list(APPEND notices ${notice})
endforeach()
set(TRITONC_NOTICES ${notices} PARENT_SCOPE)
install(FILES /usr/share/common-licenses/Apache-2.0 DESTINATION ${CMAKE_INSTALL_DOCDIR}/licences OPTIONAL)

add_custom_command(OUTPUT tritonc.1 COMMAND tritonc --manual > tritonc.1 DEPENDS tritonc)
add_custom_target(manual ALL DEPENDS tritonc.1)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tritonc.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

file(RELATIVE_PATH pkgconfig_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" pkgconfig_to_prefix ${pkgconfig_to_prefix})
foreach(name tritonc libtritonc)
  configure_file(${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

configure_package_config_file(tritonc-config.cmake.in tritonc-config.cmake INSTALL_DESTINATION ${config_dir}
                              PATH_VARS CMAKE_INSTALL_BINDIR CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR data_dir)
write_basic_package_version_file(tritonc-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tritonc-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/tritonc-config-version.cmake
              tritonc-add-library.cmake DESTINATION ${config_dir})

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_FILE_NAME tritonc-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_VENDOR "The tritonc project")
set(CPACK_PACKAGE_CONTACT "The tritonc project")
set(CPACK_PACKAGE_DESCRIPTION "Compiles Triton kernels to PTX, to CPU code and to C functions, without Python or a GPU.")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc | c-compiler, libc6-dev, pkg-config")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "lld, qemu-user")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/triggers)
include(CPack)
