file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(bigdir_harness STATIC ${sources})
bigdir_configure(bigdir_harness)
target_link_libraries(bigdir_harness PUBLIC bigdir_volume_rig bigdir_operations)
