bigdir_tests(engine bigdir_volume_rig bigdir_operations GTest::gmock)
bigdir_add_subdirectories()
