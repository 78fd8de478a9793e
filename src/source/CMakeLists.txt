bigdir_layer(source bigdir_posix bigdir_memory)
