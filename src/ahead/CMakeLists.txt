bigdir_layer(ahead bigdir_base)
