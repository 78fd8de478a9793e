bigdir_tests(tree bigdir_tree)
