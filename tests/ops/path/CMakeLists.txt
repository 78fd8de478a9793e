bigdir_tests(path bigdir_path bigdir_ram bigdir_posix)
