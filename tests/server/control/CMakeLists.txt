bigdir_tests(control bigdir_control)
