add_subdirectory(harness)
add_subdirectory(mounts)
bigdir_tests(trust bigdir_harness bigdir_fuzz_targets bigdir_s3_rig GTest::gmock)
target_compile_definitions(trust_tests PRIVATE BIGDIR_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")

add_executable(bigdir_soak soak/main.cpp)
bigdir_configure(bigdir_soak)
target_link_libraries(bigdir_soak PRIVATE bigdir_harness)
