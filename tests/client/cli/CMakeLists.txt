bigdir_tests(cli bigdir_cli)
