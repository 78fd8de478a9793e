# Every build compiles the targets, and tests/trust runs them briefly. Only the preset "fuzz" links
# them with libFuzzer.
add_library(bigdir_fuzz_targets STATIC bypass.cpp parsers.cpp volumes.cpp
  ${bigdir_SOURCE_DIR}/src/client/cli/mount_options.cpp)
bigdir_configure(bigdir_fuzz_targets)
target_include_directories(bigdir_fuzz_targets PUBLIC ${bigdir_SOURCE_DIR})
target_link_libraries(bigdir_fuzz_targets PUBLIC bigdir_volume_rig bigdir_source bigdir_bypass)

if(BIGDIR_LIBFUZZER)
  add_executable(bigdir_fuzz main.cpp)
  bigdir_configure(bigdir_fuzz)
  target_link_libraries(bigdir_fuzz PRIVATE bigdir_fuzz_targets)
  target_link_options(bigdir_fuzz PRIVATE -fsanitize=fuzzer)
endif()
