bigdir_layer(volume bigdir_engine)
