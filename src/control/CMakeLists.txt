bigdir_layer(control bigdir_base)
