bigdir_bench_program(readers bigdir::bigdir bigdir_base)
