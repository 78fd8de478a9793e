bigdir_layer(cli bigdir_check bigdir_fuse bigdir_source CLI11::CLI11)
target_compile_definitions(bigdir_cli PRIVATE BIGDIR_VERSION="${bigdir_VERSION}")
# CLI11 is slow to compile, so it stays in one unit. That must be optimised like the rest: the linker
# may take its copy of any inline function, such as those of std::string, for the whole program.
set_source_files_properties(cli.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(bigdir program/main.cpp)
bigdir_configure(bigdir)
target_link_libraries(bigdir PRIVATE bigdir_cli)
set_target_properties(bigdir PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${bigdir_BINARY_DIR})
