bigdir_layer(fuse bigdir_control bigdir_verbs PkgConfig::fuse3)
