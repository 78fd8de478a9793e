bigdir_tests(ahead bigdir_ahead bigdir_conformance GTest::gmock)
add_subdirectory(mounted)
