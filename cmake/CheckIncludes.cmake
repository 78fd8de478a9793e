# cmake -DFILES=... -DVISIBLE=... -P CheckIncludes.cmake
# Fails if one of FILES includes a header of the project from outside the directories VISIBLE.
cmake_minimum_required(VERSION 3.22)

list(APPEND VISIBLE bigdir)  # The library's public header.
foreach(file IN LISTS FILES)
  file(STRINGS ${file} includes REGEX "^#include \"")
  foreach(include IN LISTS includes)
    string(REGEX REPLACE "^#include \"([^\"]*)\".*" "\\1" header "${include}")
    cmake_path(GET header PARENT_PATH directory)
    if(NOT directory IN_LIST VISIBLE)
      message(SEND_ERROR "${file} includes ${header}, which is in no layer that it uses")
    endif()
  endforeach()
endforeach()
