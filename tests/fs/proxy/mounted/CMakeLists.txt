bigdir_tests(proxy_mounted bigdir_mount_support GTest::gmock)
target_compile_definitions(proxy_mounted_tests PRIVATE
  BIGDIR_RIGS="${bigdir_SOURCE_DIR}/bench/ahead/rigs.py")
