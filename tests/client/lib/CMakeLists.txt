bigdir_tests(lib bigdir::bigdir bigdir_source)
# The library does not export these.
target_sources(lib_tests PRIVATE ${bigdir_SOURCE_DIR}/src/client/lib/epoch_order.cpp
  ${bigdir_SOURCE_DIR}/src/client/lib/parallel_batch.cpp)

add_subdirectory(${bigdir_SOURCE_DIR}/examples/cpp example)
set_target_properties(notes PROPERTIES CXX_STANDARD 20)
add_test(NAME lib.example COMMAND sh -c "rm -f notes.bigdir && $<TARGET_FILE:notes> notes.bigdir")
set_tests_properties(lib.example PROPERTIES PASS_REGULAR_EXPRESSION "^monday: rain\ntuesday: sun\n$")
