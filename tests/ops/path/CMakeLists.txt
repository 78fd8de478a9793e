bigdir_tests(path ONE_THREAD bigdir_path bigdir_ram bigdir_posix)
