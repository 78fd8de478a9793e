bigdir_tests(btree ONE_THREAD bigdir_btree)
