set(BIGDIR_UNITY_BATCH 8 CACHE STRING "How many source files are compiled together")

# Settings that every target of the project shares.
function(bigdir_configure target)
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 20
    CXX_STANDARD_REQUIRED ON
    POSITION_INDEPENDENT_CODE ON
    # Parsing headers is most of the cost of building and of linting, so files share that work.
    # Names in anonymous namespaces must therefore be unique within a directory.
    UNITY_BUILD ON
    UNITY_BUILD_BATCH_SIZE ${BIGDIR_UNITY_BATCH})
  target_compile_definitions(${target} PRIVATE _FILE_OFFSET_BITS=64)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wshadow -Wno-missing-field-initializers -fno-semantic-interposition
    # The precise check cannot see that two references lead to one mutex.
    $<$<CXX_COMPILER_ID:Clang>:-Wthread-safety -Wno-thread-safety-precise>
    # g++ 12 reports these inside the standard library, for correct code.
    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized>
    $<$<BOOL:${BIGDIR_WERROR}>:-Werror>)
endfunction()

# bigdir_layer(NAME [DEPENDENCY...]) builds the current directory as the library bigdir_NAME.
function(bigdir_layer name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(bigdir_${name} STATIC ${sources})
  bigdir_configure(bigdir_${name})
  target_include_directories(bigdir_${name} PUBLIC $<BUILD_INTERFACE:${bigdir_SOURCE_DIR}/src>)
  target_link_libraries(bigdir_${name} PUBLIC ${ARGN})
endfunction()

# bigdir_add_subdirectories([EXCEPT...]) adds each other subdirectory that has a CMakeLists.txt.
function(bigdir_add_subdirectories)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH directory)
    cmake_path(GET directory FILENAME name)
    if(NOT name IN_LIST ARGN)
      add_subdirectory(${directory})
    endif()
  endforeach()
endfunction()
