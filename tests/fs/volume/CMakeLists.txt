bigdir_add_subdirectories()
bigdir_tests(volume bigdir_conformance bigdir_volume_rig bigdir_ram GTest::gmock)
bigdir_label(volume sweep AFullHostLeavesNoDirectory)
bigdir_label(volume twin [.]Volume/AnyFilesystem.RandomOperations)
