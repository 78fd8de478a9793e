bigdir_tests(check ONE_THREAD bigdir_volume_rig bigdir_operations GTest::gmock)
bigdir_label(check sweep BadSector.Costs)
