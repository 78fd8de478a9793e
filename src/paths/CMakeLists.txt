bigdir_layer(paths bigdir_base)
