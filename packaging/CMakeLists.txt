include(CMakePackageConfigHelpers)

set(config_directory ${CMAKE_INSTALL_LIBDIR}/cmake/bigdir)
install(TARGETS bigdir_library EXPORT bigdir)
install(DIRECTORY ${bigdir_SOURCE_DIR}/include/ TYPE INCLUDE)
install(EXPORT bigdir NAMESPACE bigdir:: FILE bigdirConfig.cmake DESTINATION ${config_directory})
write_basic_package_version_file(bigdirConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/bigdirConfigVersion.cmake DESTINATION ${config_directory})

# The component `wheel` is what a wheel holds besides the Python sources.
set(in_wheel COMPONENT wheel EXCLUDE_FROM_ALL)
if(BIGDIR_PYTHON)
  install(TARGETS bigdir_python DESTINATION bigdir ${in_wheel})
endif()

if(NOT BIGDIR_PROGRAM)
  return()
endif()

install(FILES _bigdir_command.py DESTINATION . ${in_wheel})
install(TARGETS bigdir DESTINATION bigdir/bin ${in_wheel})
if(BIGDIR_BYPASS)
  install(TARGETS bigdir_preload DESTINATION bigdir/bin ${in_wheel})
endif()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)
install(TARGETS bigdir)
if(BIGDIR_BYPASS)
  install(TARGETS bigdir_preload DESTINATION ${BIGDIR_PRELOAD_DIR})
endif()
# fstab may call the type either bigdir or fuse.bigdir. The mount table has the second.
install(PROGRAMS mount.bigdir umount.fuse.bigdir TYPE SBIN)
install(PROGRAMS mount.bigdir TYPE SBIN RENAME mount.fuse.bigdir)
install(FILES bigdir.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES bigdir.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
  RENAME bigdir)
install(FILES _bigdir DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
install(FILES bigdir.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
install(FILES ${bigdir_SOURCE_DIR}/LICENSE TYPE DOC RENAME copyright)
install(FILES ${bigdir_SOURCE_DIR}/README.md TYPE DOC)
install(DIRECTORY ${bigdir_SOURCE_DIR}/docs TYPE DOC)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DIRECTORY ${bigdir_BINARY_DIR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER "The bigdir project")
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
set(CPACK_DEBIAN_PACKAGE_DEPENDS fuse3)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/triggers)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "The bigdir program, its helpers for fstab and systemd, and the C++ library\nwith its header.")
include(CPack)
