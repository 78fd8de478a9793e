# Sanitized builds are never packaged.
if(NOT CMAKE_CXX_FLAGS_RELEASE MATCHES sanitize)
  add_test(NAME packaging.the_deb_serves_fstab_and_cmake
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/deb_test ${bigdir_SOURCE_DIR} ${bigdir_BINARY_DIR})
  add_test(NAME packaging.zsh_fish_and_promtool_take_what_is_made_for_them
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/integrations_test $<TARGET_FILE:bigdir> ${bigdir_SOURCE_DIR})
  set_tests_properties(packaging.the_deb_serves_fstab_and_cmake
    packaging.zsh_fish_and_promtool_take_what_is_made_for_them PROPERTIES
    TIMEOUT 300 SKIP_RETURN_CODE 77)
endif()
