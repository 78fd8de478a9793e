bigdir_layer(memory bigdir_base)
