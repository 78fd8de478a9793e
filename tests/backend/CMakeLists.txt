bigdir_tests(backend bigdir_s3_rig GTest::gmock)
