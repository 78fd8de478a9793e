bigdir_layer(check bigdir_volume bigdir_posix)
