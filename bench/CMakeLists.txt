add_custom_target(bench)

# bigdir_bench_program(NAME [DEPENDENCY...]) builds the current directory as bench/bin/NAME.
function(bigdir_bench_program name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name} EXCLUDE_FROM_ALL ${sources})
  bigdir_configure(${name})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${bigdir_BINARY_DIR}/bench/bin)
  target_include_directories(${name} PRIVATE ${bigdir_SOURCE_DIR}/bench)
  target_link_libraries(${name} PRIVATE ${ARGN})
  add_dependencies(bench ${name})
endfunction()

bigdir_add_subdirectories()
