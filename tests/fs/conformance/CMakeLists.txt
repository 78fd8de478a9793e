add_subdirectory(operations)

# Objects, not an archive, from which the linker would take no test.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(bigdir_conformance OBJECT ${sources})
bigdir_test_options(bigdir_conformance)
target_link_libraries(bigdir_conformance PUBLIC bigdir_operations GTest::gtest)
