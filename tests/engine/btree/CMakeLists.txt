bigdir_tests(btree bigdir_btree)
