bigdir_tests(verbs bigdir_mount_support bigdir_memory bigdir_posix GTest::gmock)
