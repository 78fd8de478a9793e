find_package(GTest REQUIRED)
include(GoogleTest)

# bigdir_test_options(TARGET): test code is run once, so it is built for a quick compile.
function(bigdir_test_options target)
  bigdir_configure(${target})
  target_compile_options(${target} PRIVATE -O0)
  target_include_directories(${target} PRIVATE ${bigdir_SOURCE_DIR}/tests)
endfunction()

# bigdir_tests(NAME [ONE_THREAD] [DEPENDENCY...]) builds the current directory as the program
# NAME_tests. With ONE_THREAD, none of it can race, and it is not built for ThreadSanitizer.
function(bigdir_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 suite ONE_THREAD "" "")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_tests ${sources})
  bigdir_test_options(${name}_tests)
  bigdir_use_precompiled(${name}_tests test_headers)
  target_link_libraries(${name}_tests PRIVATE GTest::gtest_main ${suite_UNPARSED_ARGUMENTS})
  if(suite_ONE_THREAD AND CMAKE_CXX_FLAGS_RELEASE MATCHES sanitize=thread)
    set_target_properties(${name}_tests PROPERTIES EXCLUDE_FROM_ALL ON)
  else()
    bigdir_discover_tests(${name} ${name}_tests)
  endif()
endfunction()

# bigdir_discover_tests(SUITE PROGRAM [OPTION...]) takes the options of gtest_discover_tests.
function(bigdir_discover_tests suite program)
  gtest_discover_tests(${program} TEST_PREFIX ${suite}. TEST_LIST ${suite}_test_names ${ARGN}
    DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES PROPERTIES TIMEOUT 300)
endfunction()

# bigdir_label(SUITE LABEL PATTERN...) labels the tests whose names match. The release runs every
# test, and a label says why a sanitizer would learn nothing more from one:
#
#   sweep       It repeats, at length, what a shorter test does.
#   twin        Another test runs the same code, on another store or with other settings.
#   one_thread  It cannot race. AddressSanitizer still runs it.
function(bigdir_label suite label)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${suite}_${label}.cmake)
  file(CONFIGURE OUTPUT ${script} @ONLY CONTENT [[
include("@bigdir_SOURCE_DIR@/cmake/LabelTests.cmake")
bigdir_label_tests(@suite@_test_names @label@ [=[@ARGN@]=])
]])
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${script})
endfunction()

if(BIGDIR_PRECOMPILE)
  bigdir_precompile(test_headers <gmock/gmock.h> <gtest/gtest.h>)
  target_compile_options(test_headers PRIVATE -O0 -fPIE)
  target_link_libraries(test_headers PRIVATE GTest::gtest)
endif()

bigdir_add_subdirectories()
