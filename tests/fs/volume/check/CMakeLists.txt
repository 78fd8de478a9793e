bigdir_tests(check bigdir_volume_rig bigdir_operations GTest::gmock)
