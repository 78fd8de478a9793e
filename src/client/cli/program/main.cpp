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

// A closed standard stream would lend its number to a volume, and a message would land there.
void fill_standard_streams() {
  int fd = 0;
  do {
    fd = ::open("/dev/null", O_RDWR);
  } while (fd >= 0 && fd <= STDERR_FILENO);
  ::close(fd);
}

// glibc would set aside 64 MiB of addresses for each thread, which `ulimit -v` counts as used.
void spare_address_space() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    ::mallopt(M_ARENA_MAX, 1);
  }
}

// Nothing is unwound, since a step that is half done must not be stored. To a volume this is a
// crash, which it survives.
[[noreturn]] void give_up(const char* cause) {
  ::flockfile(stderr);  // For good: other threads are about to fail likewise.
  (void)std::fputs(cause, stderr);
  ::_exit(bigdir::cli::kExitFailure);
}

std::terminate_handler usual_termination = nullptr;

void explain_termination() {
  try {
    if (std::current_exception()) throw;
  } catch (const std::bad_alloc&) {
    give_up("bigdir: out of memory; see 'ulimit -v' and the option memory=\n");
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::resource_unavailable_try_again) {
      give_up("bigdir: cannot start a thread; see 'ulimit -u' and 'ulimit -v'\n");
    }
  } catch (...) {
    usual_termination();
  }
  usual_termination();
}

}  // namespace

int main(int argc, char** argv) {
  fill_standard_streams();
  spare_address_space();
  usual_termination = std::set_terminate(explain_termination);
  // A file size limit should give an error that can be reported.
  (void)std::signal(SIGXFSZ, SIG_IGN);
  return bigdir::cli::run({argv + (argc > 0 ? 1 : 0), argv + argc}, {stdout, stderr});
}
