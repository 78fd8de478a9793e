bigdir_tests(source bigdir_source)
