# Settings that every target of the project shares.
function(bigdir_configure target)
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 20
    CXX_STANDARD_REQUIRED ON
    POSITION_INDEPENDENT_CODE ON
    # Parsing headers is most of the cost of building and of linting, so files share that work.
    # Names in anonymous namespaces must therefore be unique within a directory.
    UNITY_BUILD ON
    UNITY_BUILD_BATCH_SIZE 16)
  target_compile_definitions(${target} PRIVATE _FILE_OFFSET_BITS=64)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wshadow -Wno-missing-field-initializers -fno-semantic-interposition
    # The precise check cannot see that two references lead to one mutex.
    $<$<CXX_COMPILER_ID:Clang>:-Wthread-safety -Wno-thread-safety-precise>
    # g++ 12 reports these inside the standard library, for correct code.
    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized>
    # It joins two fields that were just stored into one load, which stalls the processor.
    $<$<CXX_COMPILER_ID:GNU>:-fno-tree-slp-vectorize>
    $<$<BOOL:${BIGDIR_WERROR}>:-Werror>)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND NOT CMAKE_CXX_FLAGS MATCHES "-march=|-mtune=")
    # The generic tuning clears a struct with a string instruction, which is slow to start.
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-mtune=skylake>)
  endif()
endfunction()

# bigdir_layer(DIRECTORY [PARTS SUBDIRECTORY...] [USES LAYER...] [LIBRARIES TARGET...])
#
# Builds src/DIRECTORY as the library bigdir_NAME, where NAME is the last part of DIRECTORY. The
# build fails if a file there includes one from a layer that it does not use, directly or not, or
# if the layer uses one of a later group in BIGDIR_GROUPS.
function(bigdir_layer directory)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "PARTS;USES;LIBRARIES")
  cmake_path(GET directory FILENAME name)
  string(REGEX MATCH "^[^/]+" group ${directory})
  list(FIND BIGDIR_GROUPS ${group} rank)

  list(TRANSFORM layer_PARTS PREPEND ${directory}/)
  set(visible ${directory} ${layer_PARTS})
  list(TRANSFORM visible PREPEND ${bigdir_SOURCE_DIR}/src/ OUTPUT_VARIABLE patterns)
  list(TRANSFORM patterns APPEND /*.cpp OUTPUT_VARIABLE source_patterns)
  list(TRANSFORM patterns APPEND /*.h OUTPUT_VARIABLE header_patterns)
  file(GLOB files CONFIGURE_DEPENDS ${source_patterns} ${header_patterns})

  list(TRANSFORM layer_USES PREPEND bigdir_)
  foreach(used IN LISTS layer_USES)
    get_target_property(used_rank ${used} BIGDIR_RANK)
    if(used_rank GREATER rank)
      message(FATAL_ERROR "${directory} may not use ${used}, which is in a group above it")
    endif()
    get_target_property(directories ${used} BIGDIR_VISIBLE)
    list(APPEND visible ${directories})
  endforeach()
  list(REMOVE_DUPLICATES visible)

  set(checker ${bigdir_SOURCE_DIR}/cmake/CheckIncludes.cmake)
  add_custom_command(OUTPUT ${name}.checked DEPENDS ${files} ${checker} VERBATIM
    COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" "-DVISIBLE=${visible}" -P ${checker}
    COMMAND ${CMAKE_COMMAND} -E touch ${name}.checked
    COMMENT "Checking what ${directory} includes")

  add_library(bigdir_${name} STATIC ${files} ${CMAKE_CURRENT_BINARY_DIR}/${name}.checked)
  bigdir_configure(bigdir_${name})
  bigdir_use_precompiled(bigdir_${name} layer_headers)
  set_target_properties(bigdir_${name} PROPERTIES
    LINKER_LANGUAGE CXX BIGDIR_RANK ${rank} BIGDIR_VISIBLE "${visible}")
  target_include_directories(bigdir_${name} PUBLIC $<BUILD_INTERFACE:${bigdir_SOURCE_DIR}/src>)
  target_link_libraries(bigdir_${name} PUBLIC ${layer_USES} ${layer_LIBRARIES})
endfunction()

# Adds each subdirectory that has a CMakeLists.txt.
function(bigdir_add_subdirectories)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH directory)
    add_subdirectory(${directory})
  endforeach()
endfunction()
