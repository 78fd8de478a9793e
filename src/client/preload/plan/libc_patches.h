#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace bigdir::preload {

// The plan by which the preloaded library redirects the system calls of this process's libc, as
// patch_plan.h describes it. Nothing if one that matters cannot be redirected.
std::optional<std::string> plan_libc_patches(std::string_view token);

}  // namespace bigdir::preload
