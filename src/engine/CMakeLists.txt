bigdir_layer(engine bigdir_tree)
