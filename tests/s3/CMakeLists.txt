add_subdirectory(rig)
bigdir_tests(s3 bigdir_s3_rig bigdir_conformance bigdir_harness GTest::gmock)

# One test, since the service takes a while to start.
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_test(NAME s3.RealService
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/service/real_service_test.py
    $<TARGET_FILE:bigdir> $<TARGET_FILE:backend_tests>)
set_tests_properties(s3.RealService PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77)
