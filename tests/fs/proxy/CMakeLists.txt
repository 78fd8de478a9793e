bigdir_tests(proxy bigdir_proxy bigdir_conformance GTest::gmock)
bigdir_label(proxy twin "(AskingEveryTime|Cramped)/AnyFilesystem.(AListingEnds|UnlinkingEach)")
bigdir_label(proxy one_thread RandomOperationsAgree)
add_subdirectory(mounted)
