// Where the library starts, and where every system call of the process arrives.

#include <linux/prctl.h>
#include <linux/sched.h>
#include <sys/resource.h>

#include "client/preload/calls.h"
#include "client/preload/exec.h"
#include "client/preload/fallback.h"
#include "client/preload/patcher.h"
#include "client/preload/routes.h"
#include "client/preload/spares.h"
#include "client/preload/state_lock.h"

namespace bigdir::preload {
namespace {

constexpr std::string_view kEagerVariable = "BIGDIR_RUN_EAGER";
// A trap costs about as much as a request saves. Loading a library takes ten.
constexpr uint64_t kFreeTraps = 20'000;
// A signal handler may make calls between the library's look at a vfork and the vfork itself.
constexpr int kCallsNearVfork = 64;

std::span<char> libc_text;
long own_pid = 0;
bool* is_own_memory = nullptr;  // False in a child of fork. Null until the library has started.
bool is_confined = false;
std::atomic<uint64_t> traps = 0;

// The kernel reads this at each system call from outside libc. It is also the library's own switch.
std::atomic<char> selector = SYSCALL_DISPATCH_FILTER_ALLOW;
constinit thread_local bool is_thread_watched = false;
constinit thread_local int vfork_checks = 0;

bool is_on() { return selector.load(std::memory_order_relaxed) == SYSCALL_DISPATCH_FILTER_BLOCK; }

// For good. All of the program's calls go through the mount from now on.
void turn_off() {
  if (!is_on()) return;
  // Until the descriptors are real, other threads must still come here.
  leave_bypass(Leave::kForGood);
  selector = SYSCALL_DISPATCH_FILTER_ALLOW;
}

// Syscall User Dispatch. Neither a thread nor a child inherits it.
bool watch_thread() {
  is_thread_watched = true;
  return sys(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, libc_text.data(),
             libc_text.size(), &selector) == 0;
}

void start_as_child() {
  const SignalDeferral deferral;
  *is_own_memory = true;
  own_pid = sys(SYS_getpid);
  has_threads = is_thread_watched = false;
  vfork_checks = 0;
  StateLock::reset_after_fork();
  Connection::forget_all();
  drop_inherited_files();
  drop_inherited_routes();
}

// Such a child runs in its parent's memory, but has descriptors of its own.
bool is_child_of_vfork() {
  if (vfork_checks == 0) return false;
  if (sys(SYS_getpid) != own_pid) return true;
  --vfork_checks;
  return false;
}

bool is_clone(const Call& call) {
  const long number = call.number;
  return number == SYS_clone || number == SYS_clone3 || number == SYS_fork || number == SYS_vfork;
}

// A new thread is watched from its first call in libc. Until glibc 2.34 it starts in libpthread,
// and may read and write from there.
bool threads_start_in_libc() {
  const char* version = gnu_get_libc_version();
  return version[0] > '2' || (version[2] - '0') * 10 + (version[3] - '0') >= 34;
}

// Returns whether the new task is a thread, which needs nothing realized.
bool prepare_for_clone(const Call& call) {
  if (has_spares()) (StateLock(), close_spares());
  note_closed(0);
  uint64_t flags = call.number == SYS_vfork ? CLONE_VM | CLONE_VFORK : 0;
  if (call.number == SYS_clone) flags = call.args[0];
  if (call.number == SYS_clone3) load(flags, call.pointer(0));
  constexpr uint64_t kThread = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_THREAD | CLONE_SETTLS;
  const uint64_t shared = flags & (kThread | CLONE_VFORK);
  if (shared == kThread && threads_start_in_libc()) return has_threads = true;
  if ((flags & CLONE_VM) != 0) vfork_checks = kCallsNearVfork;
  const bool is_vfork = shared == (CLONE_VM | CLONE_VFORK);
  if (!is_vfork && (shared & ~CLONE_VFORK) != 0) turn_off();
  return false;
}

// Whether the call makes the process something that the server was not told of.
bool changes_rights(const Call& call) {
  switch (call.number) {
      // clang-format off
    case SYS_setuid: case SYS_setgid: case SYS_setreuid: case SYS_setregid: case SYS_setresuid:
    case SYS_setresgid: case SYS_setfsuid: case SYS_setfsgid: case SYS_setgroups: case SYS_capset:
    case SYS_chroot: case SYS_pivot_root: case SYS_unshare: case SYS_setns:
      // clang-format on
      return true;
    case SYS_setrlimit:
      return call.fd(0) == RLIMIT_FSIZE;
    case SYS_prlimit64:
      return call.fd(1) == RLIMIT_FSIZE && call.args[2] != 0;
    default:
      return false;
  }
}

bool confines(const Call& call) {
  return call.number == SYS_seccomp || call.number == SYS_landlock_restrict_self ||
         (call.number == SYS_prctl && call.fd(0) == PR_SET_SECCOMP);
}

// Whether the kernel could then use descriptors, or expect events, without a call that shows it.
bool hides_calls(const Call& call) {
  switch (call.number) {
      // clang-format off
    case SYS_io_setup: case SYS_io_uring_setup: case SYS_io_uring_enter: case SYS_inotify_add_watch:
    case SYS_fanotify_mark:
      // clang-format on
      return true;
    case SYS_prctl:
      return call.fd(0) == PR_SET_SYSCALL_USER_DISPATCH || call.fd(0) == PR_SET_TSC;
    default:
      return false;
  }
}

long replace_program(const Call& call) {
  leave_bypass(Leave::kForNow);
  show_ignored_signals(true);
  const long error = execute(call, !is_confined);
  show_ignored_signals(false);
  return error;
}

Outcome intercept(const Call& call) {
  if (is_own_memory == nullptr) return std::nullopt;
  if (!*is_own_memory) start_as_child();
  const bool is_exec = call.number == SYS_execve || call.number == SYS_execveat;
  if (is_child_of_vfork()) return is_exec ? execute(call, !is_confined) : Outcome();
  if (is_exec) return replace_program(call);
  if (call.number == SYS_rt_sigaction) return set_signal_action(call);
  if (confines(call)) is_confined = true;
  if (is_clone(call) && prepare_for_clone(call)) return std::nullopt;
  if (!is_on()) return std::nullopt;
  if (!is_thread_watched && !watch_thread()) return turn_off(), Outcome();

  if (const Outcome outcome = try_path_call(call)) return outcome;
  if (const Outcome outcome = try_descriptor_call(call)) return outcome;
  if (!has_threads) has_free_number = false;
  switch (call.number) {
    case SYS_rt_sigprocmask:
      return set_signal_mask(call);
    case SYS_umask:
      process_umask = call.args[0] & ACCESSPERMS;
      return std::nullopt;
    case SYS_exit_group:
      // Another thread may be waiting out an outage.
      if (StateLock lock(StateLock::Wait::kBriefly); lock.is_held()) {
        Connection::close_all();
        return bigdir_syscall(&call);
      }
      return std::nullopt;
    default:
      if (is_confined || changes_rights(call) || hides_calls(call)) turn_off();
  }
  return prepare_for_kernel(call);
}

// Whether the call means something else when it is made from a signal handler.
bool depends_on_context(long number) {
  switch (number) {
      // clang-format off
    case SYS_clone: case SYS_clone3: case SYS_fork: case SYS_vfork: case SYS_rt_sigreturn:
    case SYS_rt_sigaction: case SYS_rt_sigprocmask: case SYS_sigaltstack: case SYS_arch_prctl:
    case SYS_pkey_alloc:
      // clang-format on
      return true;
    default:
      return false;
  }
}

// A call from the loader, the vDSO or the program's own instructions.
void on_trap(ucontext_t& context) {
  greg_t* const registers = context.uc_mcontext.gregs;
  const Call call{registers[REG_RAX],
                  {registers[REG_RDI], registers[REG_RSI], registers[REG_RDX], registers[REG_R10],
                   registers[REG_R8], registers[REG_R9]}};
  const std::string_view instruction(reinterpret_cast<const char*>(registers[REG_RIP]) - 2, 2);
  if (instruction != "\x0f\x05" || depends_on_context(call.number) ||
      ++traps > kFreeTraps + request_count()) {
    turn_off();
    registers[REG_RIP] -= 2;
    return;
  }
  const Outcome outcome = intercept(call);
  registers[REG_RAX] = outcome ? *outcome : bigdir_syscall(&call);
}

std::string_view find_variable(char** environment, std::string_view name) {
  for (; *environment != nullptr; ++environment) {
    const std::string_view text = *environment;
    if (text.size() > name.size() && text.starts_with(name) && text[name.size()] == '=') {
      return after(text, name.size() + 1);
    }
  }
  return {};
}

bool can_start() {
  struct stat tasks;
  rlimit file_size;
  return sys(SYS_stat, "/proc/self/task", &tasks) == 0 && tasks.st_nlink == 3 &&
         sys(SYS_getrlimit, RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur == RLIM_INFINITY;
}

// Only glibc passes these arguments.
[[gnu::constructor]] void start(int /*argc*/, char** /*argv*/, char** environment) {
  if (!is_glibc()) return;
  const Patcher patcher(find_variable(environment, kPlanVariable));
  libc_text = patcher.libc_text();
  if (libc_text.empty() || !can_start()) return;
  bool* const flag = map_memory<bool>();
  if (flag == nullptr || sys(SYS_madvise, flag, 1, MADV_WIPEONFORK) != 0 || !watch_thread() ||
      !find_restorer(libc_text) || !patcher.apply()) {
    return;
  }
  start_signals(on_trap);
  own_pid = sys(SYS_getpid);
  process_umask = sys(SYS_umask, 0);
  sys(SYS_umask, process_umask);
  if (!find_variable(environment, kEagerVariable).empty()) look_for_routes_eagerly();
  *flag = true;
  is_own_memory = flag;
  selector = SYSCALL_DISPATCH_FILTER_BLOCK;
}

}  // namespace

extern "C" bool bigdir_intercept(Call* call) {
  const Outcome outcome = intercept(*call);
  if (outcome) call->number = *outcome;
  return outcome.has_value();
}

}  // namespace bigdir::preload
