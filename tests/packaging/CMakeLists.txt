# Sanitized builds are never packaged.
if(CMAKE_CXX_FLAGS_RELEASE MATCHES sanitize)
  return()
endif()

function(bigdir_packaging_test name script)
  add_test(NAME packaging.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
  set_tests_properties(packaging.${name} PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77)
endfunction()

set(build ${bigdir_SOURCE_DIR} ${bigdir_BINARY_DIR})
bigdir_packaging_test(the_deb_serves_fstab_and_cmake deb_test ${build})
bigdir_packaging_test(zsh_fish_and_promtool_take_what_is_made_for_them
  integrations_test $<TARGET_FILE:bigdir> ${bigdir_SOURCE_DIR})
bigdir_packaging_test(the_tarball_needs_only_libc
  bundle_test ${build} ${CMAKE_CXX_COMPILER} tarball)
if(BIGDIR_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  bigdir_packaging_test(the_wheel_needs_only_python
    bundle_test ${build} ${CMAKE_CXX_COMPILER} wheel ${Python_EXECUTABLE})
endif()
