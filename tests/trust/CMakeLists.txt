add_subdirectory(harness)
bigdir_tests(trust bigdir_harness)

add_executable(bigdir_soak soak/main.cpp)
bigdir_configure(bigdir_soak)
target_link_libraries(bigdir_soak PRIVATE bigdir_harness)
