cmake_minimum_required(VERSION 3.22)
project(notes CXX)

# With bigdir installed, or else from its repository: -DBIGDIR_REPOSITORY=URL.
if(BIGDIR_REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(bigdir GIT_REPOSITORY ${BIGDIR_REPOSITORY} GIT_TAG main)
  FetchContent_MakeAvailable(bigdir)
elseif(NOT TARGET bigdir::bigdir)
  find_package(bigdir REQUIRED)
endif()

add_executable(notes notes.cpp)
target_link_libraries(notes PRIVATE bigdir::bigdir)
