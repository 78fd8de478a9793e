bigdir_bench_program(nfs_client PkgConfig::fuse3 nfs)
