#include "client/preload/exec.h"

#include <alloca.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "client/preload/plan/exec_target.h"

namespace bigdir::preload {
namespace {

constexpr std::string_view kPreloadVariable = "LD_PRELOAD=";
constexpr std::string_view kSeparators = "=: ";
// The stack of a child of posix_spawn has 32 KiB to spare.
constexpr size_t kMaxVariables = 2048;
constexpr size_t kMaxPreloadBytes = 1024;

bool is_foreign(int dir, const char* path) {
  char first = '/';
  load(first, path);
  const long file = first == '\0'
                        ? dir
                        : sys(SYS_openat, dir, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
  std::array<char, kProgramHeadBytes> head;
  const long bytes = sys(SYS_pread64, file, head.data(), head.size(), 0);
  if (first != '\0' && file >= 0) sys(SYS_close, file);
  return bytes > 0 && is_foreign_program({head.data(), static_cast<size_t>(bytes)});
}

}  // namespace

long execute(const Call& call, bool may_preload) {
  const bool has_dir = call.number == SYS_execveat;
  const size_t environment = has_dir ? 3 : 2;
  char** const variables = call.pointer<char*>(environment);

  if (variables == nullptr) return bigdir_syscall(&call);
  std::array<char, kMaxPreloadBytes> text;
  size_t count = 0;
  size_t found = kMaxVariables;
  for (char* next = nullptr; load(next, &variables[count]) && next != nullptr; ++count) {
    const long length = bigdir_copy_string(text.data(), next, kPreloadVariable.size());
    if (length > 0 && std::string_view(text.data(), length) == kPreloadVariable) found = count;
  }
  if (found >= count || count >= kMaxVariables) return bigdir_syscall(&call);
  const long length = bigdir_copy_string(text.data(), variables[found], text.size());
  const std::string_view preload(text.data(), std::max(length, 0L));
  const size_t name = preload.find(kLibraryName);
  if (name == std::string_view::npos || preload.size() == text.size()) return bigdir_syscall(&call);

  const size_t start = preload.find_last_of(kSeparators, name) + 1;
  const size_t end = name + kLibraryName.size();
  const char separator = text[end];
  text[end] = '\0';
  // After a change of root or of user, the library may be out of reach.
  if (may_preload && sys(SYS_access, &text[start], R_OK) == 0 &&
      !is_foreign(has_dir ? call.fd(0) : AT_FDCWD, call.pointer(has_dir ? 1 : 0))) {
    return bigdir_syscall(&call);
  }
  text[end] = separator;
  std::memmove(&text[start], &text[end], preload.size() + 1 - end);

  auto** copy = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  std::copy_n(variables, count + 1, copy);
  copy[found] = text.data();
  Call changed = call;
  changed.args[environment] = reinterpret_cast<long>(copy);
  return bigdir_syscall(&changed);
}

}  // namespace bigdir::preload
