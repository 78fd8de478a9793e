// Behaves like Go with cgo, or Rust with rustix: it has libc, but also `syscall` instructions of
// its own, and handles every signal on a stack of its own. It leaves "abcd" in the file "own".

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

namespace {

long own_call(long number, long first, const void* second = nullptr, long third = 0) {
  asm volatile("syscall"
               : "+a"(number)
               : "D"(first), "S"(second), "d"(third)
               : "rcx", "r11", "memory");
  return number;
}

volatile sig_atomic_t signals_seen = 0;

void take_every_signal() {
  static char stack[1 << 16];
  const stack_t alternate{.ss_sp = stack, .ss_size = sizeof stack};
  sigaltstack(&alternate, nullptr);
  struct sigaction action{};
  action.sa_handler = [](int number) {
    if (number != SIGURG) _exit(128 + number);
    signals_seen = signals_seen + 1;
  };
  action.sa_flags = SA_ONSTACK | SA_RESTART;
  sigfillset(&action.sa_mask);
  for (int number = 1; number < SIGRTMIN; ++number) sigaction(number, &action, nullptr);
}

void require(bool holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "own_calls: failed: %s\n", what);
  _exit(1);
}

}  // namespace

int main() {
  take_every_signal();
  const int file = open("own", O_RDWR | O_CREAT | O_EXCL, 0644);
  require(write(file, "a", 1) == 1, "libc's write");
  require(own_call(SYS_write, file, "b", 1) == 1, "its own write to libc's descriptor");
  raise(SIGURG);
  require(write(file, "c", 1) == 1, "libc's write after its own");
  struct stat status{};
  require(own_call(SYS_fstat, file, &status) == 0 && status.st_size == 3, "its own fstat");
  require(own_call(SYS_close, file) == 0, "its own close");
  require(write(file, "x", 1) < 0, "libc's write after its own close");

  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  require(own_call(SYS_openat, AT_FDCWD, "own", O_WRONLY | O_APPEND) == file, "its own open");
  require(write(file, "d", 1) == 1, "libc's write to its own descriptor");
  require(signals_seen == 1, "one signal");
}
