bigdir_layer(fuse bigdir_control PkgConfig::fuse3)
