bigdir_tests(base bigdir_base)
