bigdir_bench_program(load bigdir_base gdbm)
