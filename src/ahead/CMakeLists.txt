bigdir_layer(ahead bigdir_base)
target_link_libraries(bigdir_ahead PRIVATE PkgConfig::utf8proc)
