bigdir_tests(fuse bigdir_fuse)
