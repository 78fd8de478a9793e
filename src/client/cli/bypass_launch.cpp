#include "client/cli/bypass_launch.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/environment.h"
#include "base/text.h"
#include "client/preload/plan/exec_target.h"
#include "client/preload/plan/libc_patches.h"
#include "client/preload/plan/patch_plan.h"

namespace bigdir::cli {
namespace {

// Beside the program in a build, and under lib/ once it is installed.
std::optional<std::string> find_preload_library() {
  std::error_code unknown;
  const std::filesystem::path home =
      std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path();
  for (const char* place : {".", BIGDIR_PRELOAD_FROM_BINDIR}) {
    const std::string path = (home / place / preload::kLibraryName).lexically_normal();
    // LD_PRELOAD has no way to quote these.
    if (path.find_first_of(" :$") == std::string::npos && ::access(path.c_str(), R_OK) == 0)
      return path;
  }
  return std::nullopt;
}

// The text after "NAME=", which is added if need be.
std::string& variable(std::vector<std::string>& environment, std::string_view name) {
  const std::string start = fmt::format("{}=", name);
  const auto found =
      std::ranges::find_if(environment, [&](auto& one) { return one.starts_with(start); });
  return found != environment.end() ? *found : environment.emplace_back(start);
}

void prepend(std::vector<std::string>& environment, std::string_view name,
             const std::string& item) {
  std::string& text = variable(environment, name);
  if (text.find(item) != std::string::npos) return;
  text.insert(name.size() + 1, text.size() > name.size() + 1 ? item + ':' : item);
}

bool is_foreign_command(const std::string& program) {
  std::string path = program;
  const char* search = std::getenv("PATH");
  for (const std::string_view dir : split(search != nullptr ? search : "", ':')) {
    if (program.find('/') != std::string::npos) break;
    path = fmt::format("{}/{}", dir, program);
    if (::access(path.c_str(), X_OK) == 0) break;
  }
  std::error_code unknown;
  std::string head(preload::kProgramHeadBytes, '\0');
  return std::filesystem::is_regular_file(path, unknown) &&
         std::ifstream(path).read(head.data(), std::ssize(head)) &&
         preload::is_foreign_program(head);
}

}  // namespace

UniqueFd add_bypass(std::vector<std::string>& environment, const std::string& program) {
  Environment& world = Environment::system();
  const std::string token = fmt::format("{:016x}{:016x}", world.random(), world.random());
  const std::optional<std::string> library = find_preload_library();
  const std::optional<std::string> plan =
      library && !is_foreign_command(program) ? preload::plan_libc_patches(token) : std::nullopt;
  UniqueFd file(::memfd_create("bigdir-plan", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!plan || ::write(file.get(), plan->data(), plan->size()) != std::ssize(*plan) ||
      ::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) != 0) {
    return {};
  }
  prepend(environment, "LD_PRELOAD", *library);
  // g++'s AddressSanitizer would refuse to run behind any preloaded library.
  prepend(environment, "ASAN_OPTIONS", "verify_asan_link_order=0");
  variable(environment, preload::kPlanVariable) =
      fmt::format("{}={}/proc/{}/fd/{}", preload::kPlanVariable, token, ::getpid(), file.get());
  return file;
}

}  // namespace bigdir::cli
