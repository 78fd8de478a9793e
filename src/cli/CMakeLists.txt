bigdir_layer(cli bigdir_check bigdir_fuse bigdir_source CLI11::CLI11)
target_compile_definitions(bigdir_cli PRIVATE BIGDIR_VERSION="${bigdir_VERSION}")
# CLI11 is slow to compile and runs once, so it stays in one unit that is not optimised.
set_source_files_properties(cli.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0)

add_executable(bigdir program/main.cpp)
bigdir_configure(bigdir)
target_link_libraries(bigdir PRIVATE bigdir_cli)
set_target_properties(bigdir PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${bigdir_BINARY_DIR})
