bigdir_tests(backend bigdir_s3_rig GTest::gmock)
bigdir_add_subdirectories()
