bigdir_tests(engine bigdir_volume_rig bigdir_operations GTest::gmock)
bigdir_label(engine twin "/FullVolume.*/[0234]$")
bigdir_label(engine one_thread /FullVolume NeedsMoreNodesThanTheCache)
bigdir_add_subdirectories()
