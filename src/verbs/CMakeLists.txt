bigdir_layer(verbs bigdir_control bigdir_paths PkgConfig::libarchive PkgConfig::libzip
             PkgConfig::zlib PkgConfig::zstd)
