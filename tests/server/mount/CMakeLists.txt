add_subdirectory(support)
bigdir_tests(mount bigdir_mount_support bigdir_operations bigdir_volume bigdir_file bigdir_proxy GTest::gmock)
