bigdir_bench_program(null_server PkgConfig::fuse3)
