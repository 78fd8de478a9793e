bigdir_tests(ops bigdir_archive bigdir_mount_support bigdir_ram bigdir_posix GTest::gmock)
