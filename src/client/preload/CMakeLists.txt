# The library that `bigdir run` preloads. It runs inside libc's system calls, in any program, so it
# has no C++ runtime, no sanitizer and no register that a system call would have kept.
file(GLOB sources CONFIGURE_DEPENDS *.cpp *.S)
add_library(bigdir_preload MODULE ${sources})
bigdir_configure(bigdir_preload)
target_include_directories(bigdir_preload PRIVATE ${bigdir_SOURCE_DIR}/src)
target_compile_options(bigdir_preload PRIVATE -O2 -fno-sanitize=all -fno-stack-protector
  -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS
  $<$<COMPILE_LANGUAGE:CXX>:-mno-sse -mno-mmx -fno-exceptions -fno-rtti -fno-threadsafe-statics
    -fasynchronous-unwind-tables -fvisibility=hidden -ftls-model=initial-exec>)
# It must start before any library that may make a thread. Each segment costs every process a call.
target_link_options(bigdir_preload PRIVATE -fno-sanitize=all -nostdlib
  LINKER:-z,initfirst,-z,now,-z,defs,-z,noseparate-code,-z,norelro,-Bsymbolic)
target_link_libraries(bigdir_preload PRIVATE c)
set_target_properties(bigdir_preload PROPERTIES
  OUTPUT_NAME bigdir_run UNITY_BUILD_BATCH_SIZE 0 LIBRARY_OUTPUT_DIRECTORY ${bigdir_BINARY_DIR})
