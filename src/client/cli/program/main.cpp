#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <exception>
#include <new>
#include <system_error>

#include "client/cli/cli.h"

namespace {

// If descriptor 1 or 2 were closed, a volume could be opened as it, and corrupted by output. A
// command that we run finds it closed again.
void open_standard_streams() {
  int fd = 0;
  do {
    fd = ::open("/dev/null", O_RDWR | O_CLOEXEC);
  } while (fd >= 0 && fd <= STDERR_FILENO);
  ::close(fd);
}

// glibc reserves 64 MiB of address space for each malloc arena, which `ulimit -v` counts as used.
void limit_address_space_use() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    ::mallopt(M_ARENA_MAX, 1);
  }
}

// The limit should give an error that can be reported. Unlike SIG_IGN, a handler is not passed on
// to a command that we run.
void survive_file_size_limit() {
  if (std::signal(SIGXFSZ, [](int) {}) == SIG_IGN) (void)std::signal(SIGXFSZ, SIG_IGN);
}

// Exits without unwinding, since a half-done transaction must not be committed. The volume recovers
// as from a crash.
[[noreturn]] void die(const char* cause) {
  ::flockfile(stderr);  // Never unlocked, so that only one failing thread prints.
  (void)std::fputs(cause, stderr);
  ::_exit(bigdir::cli::kExitFailure);
}

std::terminate_handler default_terminate = nullptr;

void explain_termination() {
  try {
    if (std::current_exception()) throw;
  } catch (const std::bad_alloc&) {
    die("bigdir: out of memory; see 'ulimit -v' and the option memory=\n");
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::resource_unavailable_try_again) {
      die("bigdir: cannot start a thread; see 'ulimit -u' and 'ulimit -v'\n");
    }
  } catch (...) {
    default_terminate();
  }
  default_terminate();
}

}  // namespace

int main(int argc, char** argv) {
  open_standard_streams();
  limit_address_space_use();
  default_terminate = std::set_terminate(explain_termination);
  survive_file_size_limit();
  return bigdir::cli::run({argv + (argc > 0 ? 1 : 0), argv + argc}, {stdout, stderr});
}
