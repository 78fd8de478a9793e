bigdir_layer(posix bigdir_base)
