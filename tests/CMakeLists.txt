find_package(GTest REQUIRED)
include(GoogleTest)

# bigdir_test_options(TARGET): test code is run once, so it is built for a quick compile.
function(bigdir_test_options target)
  bigdir_configure(${target})
  target_compile_options(${target} PRIVATE -O0)
  target_include_directories(${target} PRIVATE ${bigdir_SOURCE_DIR}/tests)
endfunction()

# bigdir_tests(NAME [DEPENDENCY...]) builds the current directory as the program NAME_tests.
function(bigdir_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_tests ${sources})
  bigdir_test_options(${name}_tests)
  target_link_libraries(${name}_tests PRIVATE GTest::gtest_main ${ARGN})
  gtest_discover_tests(${name}_tests TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST
    NO_PRETTY_VALUES PROPERTIES TIMEOUT 300)
endfunction()

bigdir_add_subdirectories()
