bigdir_tests(cli bigdir_cli bigdir_mount_support GTest::gmock)
bigdir_label(cli sweep "ASourceThatHangs")
