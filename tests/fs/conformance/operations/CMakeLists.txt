file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(bigdir_operations STATIC ${sources})
bigdir_test_options(bigdir_operations)
target_link_libraries(bigdir_operations PUBLIC bigdir_posix bigdir_ram)
