add_subdirectory(rig)
bigdir_tests(s3 bigdir_s3_rig bigdir_conformance bigdir_harness GTest::gmock)
bigdir_label(s3 sweep BucketTrials.ARequestThatFails)
bigdir_label(s3 twin Bucket/AnyFilesystem)
bigdir_label(s3 one_thread BucketTrials)

# One test for each service, since it takes a while to start.
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
foreach(service weed minio)
  add_test(NAME s3.RealService.${service}
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/service/real_service_test.py
      ${service} $<TARGET_FILE:bigdir> $<TARGET_FILE:backend_tests>)
  set_tests_properties(s3.RealService.${service} PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77)
endforeach()
set_tests_properties(s3.RealService.weed PROPERTIES LABELS twin)
