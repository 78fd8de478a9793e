bigdir_tests(proxy bigdir_proxy bigdir_conformance GTest::gmock)
add_subdirectory(mounted)
