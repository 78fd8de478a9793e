bigdir_tests(ops bigdir_archive bigdir_mount_support bigdir_ram bigdir_posix GTest::gmock)
# The tests of archives use the same fixtures, so one program saves compiling and linking twice.
file(GLOB archive_tests CONFIGURE_DEPENDS ../archive/*.cpp)
target_sources(ops_tests PRIVATE ${archive_tests})
bigdir_label(ops twin "(ExcludeAgrees|OneFileIsCopied|WarmReadsIt).*/Unmounted$" "BadExpression/Directory$")
