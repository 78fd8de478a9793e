# Parsing system headers is half the work of compiling without optimisation, and of linting. The
# presets that only check precompile them. The release does not, so it shows a missing #include.

# bigdir_precompile(NAME HEADER...) precompiles those and the common headers. A target that uses
# them must have the same options as NAME.
function(bigdir_precompile name)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  file(CONFIGURE OUTPUT ${source} CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${source})
  bigdir_configure(${name})
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF)
  target_link_libraries(${name} PRIVATE absl::btree absl::flat_hash_map fmt::fmt)
  target_precompile_headers(${name} PRIVATE
    <absl/container/btree_map.h> <absl/container/btree_set.h> <absl/container/flat_hash_map.h>
    <absl/container/flat_hash_set.h> <absl/container/inlined_vector.h>
    <absl/functional/function_ref.h> <fmt/core.h>
    <algorithm> <array> <atomic> <bit> <charconv> <chrono> <condition_variable> <deque> <filesystem>
    <fstream> <functional> <list> <map> <memory> <memory_resource> <mutex> <optional> <random>
    <ranges> <set> <shared_mutex> <span> <string> <string_view> <thread> <variant> <vector> ${ARGN})
endfunction()

function(bigdir_use_precompiled target name)
  if(BIGDIR_PRECOMPILE)
    target_precompile_headers(${target} REUSE_FROM ${name})
  endif()
endfunction()

if(BIGDIR_PRECOMPILE)
  bigdir_precompile(layer_headers)
endif()
