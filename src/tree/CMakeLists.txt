bigdir_layer(tree bigdir_segment)
