bigdir_layer(segment bigdir_backend PkgConfig::zstd)
