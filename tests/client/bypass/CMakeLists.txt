set(programs ${CMAKE_CURRENT_BINARY_DIR}/bin)

# bigdir_bypass_program(NAME SOURCES FILE... [FLAGS FLAG...]) builds bin/NAME as a user's program
# would be built: without a sanitizer, whose runtime makes system calls of its own.
function(bigdir_bypass_program name)
  cmake_parse_arguments(PARSE_ARGV 1 program "" "" "SOURCES;FLAGS")
  add_executable(bypass_${name} ${program_SOURCES})
  bigdir_test_options(bypass_${name})
  set_target_properties(bypass_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${programs})
  target_compile_options(bypass_${name} PRIVATE -fno-sanitize=all ${program_FLAGS})
  target_link_options(bypass_${name} PRIVATE -fno-sanitize=all ${program_FLAGS})
  add_dependencies(bypass_tests bypass_${name})
endfunction()

# Elsewhere there is no bypass.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()

bigdir_tests(bypass bigdir_mount_support bigdir_operations bigdir_plan)
target_compile_definitions(bypass_tests PRIVATE BYPASS_PROGRAMS="${programs}")
bigdir_label(bypass sweep two_thousand_short_processes AgreesWithObjdump)
bigdir_label(bypass twin "[_/]Memory$")

file(GLOB scenarios CONFIGURE_DEPENDS cases/*.cpp)
bigdir_bypass_program(cases SOURCES ${scenarios} FLAGS -pthread)
bigdir_bypass_program(own_calls SOURCES children/own_calls.cpp)
bigdir_bypass_program(greet_static SOURCES children/greet.cpp)
target_link_options(bypass_greet_static PRIVATE -static)
bigdir_bypass_program(greet_32 SOURCES children/greet.cpp FLAGS -m32)
# gcc-multilib has no C++ library.
target_link_libraries(bypass_greet_32 PRIVATE -nodefaultlibs c)

add_executable(bypass_executor executor/main.cpp)
bigdir_test_options(bypass_executor)
set_target_properties(bypass_executor PROPERTIES
  OUTPUT_NAME executor RUNTIME_OUTPUT_DIRECTORY ${programs})
target_link_libraries(bypass_executor PRIVATE bigdir_operations)
add_dependencies(bypass_tests bypass_executor)
