file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(bigdir_s3_rig STATIC ${sources})
bigdir_test_options(bigdir_s3_rig)
target_link_libraries(bigdir_s3_rig PUBLIC bigdir_s3 bigdir_volume_rig)
