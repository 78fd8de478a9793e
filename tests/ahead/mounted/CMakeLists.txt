bigdir_tests(ahead_mounted bigdir_mount_support GTest::gmock)
target_compile_definitions(ahead_mounted_tests PRIVATE
  BIGDIR_RIGS="${bigdir_SOURCE_DIR}/bench/ahead/rigs.py")
