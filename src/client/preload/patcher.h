#pragma once

#include <span>
#include <string_view>

namespace bigdir::preload {

bool is_glibc();

// Reads the plan that `variable` leads to. Returns libc's code, or nothing if the plan is not for
// it. From then on `sys` makes its calls from there.
std::span<char> load_plan(std::string_view variable);
// Redirects libc's system calls to `bigdir_intercept`, all or none. There must be no other thread.
bool apply_plan();

}  // namespace bigdir::preload
