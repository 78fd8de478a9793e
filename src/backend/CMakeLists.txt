bigdir_layer(backend bigdir_base)
