target_include_directories(bigdir_lib PUBLIC $<BUILD_INTERFACE:${bigdir_SOURCE_DIR}/include>)

# The layers and their dependencies stay inside, so a user needs none of them.
add_library(bigdir_library SHARED $<TARGET_OBJECTS:bigdir_lib>)
add_library(bigdir::bigdir ALIAS bigdir_library)
target_link_libraries(bigdir_library PRIVATE bigdir_archive bigdir_source)
target_compile_features(bigdir_library INTERFACE cxx_std_20)
target_include_directories(bigdir_library INTERFACE
  $<BUILD_INTERFACE:${bigdir_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_options(bigdir_library PRIVATE
  LINKER:-z,nodelete  # Its exit handlers are for the end of the process, not for dlclose.
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(bigdir_library PROPERTIES
  OUTPUT_NAME bigdir
  EXPORT_NAME bigdir
  VERSION ${bigdir_VERSION}
  SOVERSION ${bigdir_VERSION_MAJOR}
  LINKER_LANGUAGE CXX
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
