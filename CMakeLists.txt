cmake_minimum_required(VERSION 3.22)
project(bigdir VERSION 0.1.0 LANGUAGES CXX
  DESCRIPTION "A filesystem that stays fast with a hundred million files in one directory")

option(BIGDIR_PROGRAM "Build the program, not only the library" ${PROJECT_IS_TOP_LEVEL})
option(BIGDIR_PYTHON "Build the Python module" OFF)
option(BIGDIR_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(BIGDIR_PRECOMPILE "Precompile the common system headers" OFF)
option(BIGDIR_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

include(GNUInstallDirs)
set(BIGDIR_PRELOAD_DIR ${CMAKE_INSTALL_LIBDIR}/bigdir)
cmake_path(RELATIVE_PATH BIGDIR_PRELOAD_DIR BASE_DIRECTORY ${CMAKE_INSTALL_BINDIR}
  OUTPUT_VARIABLE BIGDIR_PRELOAD_FROM_BINDIR)

include(cmake/Dependencies.cmake)
include(cmake/Layer.cmake)
include(cmake/Precompile.cmake)

add_subdirectory(src)
if(BIGDIR_PYTHON)
  add_subdirectory(python)
endif()
if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(packaging)
endif()
if(PROJECT_IS_TOP_LEVEL AND BIGDIR_PROGRAM)
  add_subdirectory(bench)
endif()
if(BIGDIR_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(fuzz)
endif()
