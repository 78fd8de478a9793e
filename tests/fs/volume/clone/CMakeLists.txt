bigdir_tests(clone bigdir_clone bigdir_s3_rig bigdir_operations GTest::gmock)
bigdir_label(clone twin /Bucket$)
